"""Resolve `data.source` to files, download the remote ones, and detect their formats."""
