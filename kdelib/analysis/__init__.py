"""Computes a `Result` from columns and settings, with no file I/O, drawing or Snakemake."""
