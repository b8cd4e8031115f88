"""Validated, sorted samples and their measures of spread."""
