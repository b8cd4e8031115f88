"""Marks for tests that run external programs."""

import shutil

import pytest


def require_programs(*programs):
    """Return a mark that skips a test unless all of `programs` are installed."""
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")
