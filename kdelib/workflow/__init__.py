"""The Snakemake workflow. A project's Snakefile includes `SNAKEFILE`, or uses it as a module."""

from pathlib import Path

# In a separate directory, because Snakemake adds the directory of a Snakefile to sys.path.
SNAKEFILE = str(Path(__file__).parent / "rules" / "Snakefile")
