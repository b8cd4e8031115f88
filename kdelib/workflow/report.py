"""The entries of `snakemake --report`."""

from pathlib import Path
from typing import Any

from kdelib.workflow.artifacts import sanitize_wildcard
from kdelib.workflow.digests import compute_digest
from kdelib.workflow.plan import Plan

CAPTION_DIRECTORY = "captions"
"""Relative to the cache directory."""
SUBCATEGORIES = {"densities": "Tables", "figures": "Figures", "tables": "Tables"}


def get_caption_path(plan: Plan, directory_name: str, file_name: str) -> Path:
    """Return the path of the report's caption for `file_name` in an output directory."""
    digest = compute_digest(directory_name, file_name)
    return plan.cache_directory / CAPTION_DIRECTORY / f"{digest}.rst"


def build_report_entries(plan: Plan) -> dict[Path, dict[str, Any]]:
    """Return the keyword arguments of Snakemake's `report`, by the path of each reported file."""
    entries = {}
    for directory in plan.directories.values():
        analysis = directory.name or "all"
        if directory.is_root and "" in plan.analyses:
            analysis = sanitize_wildcard(plan.get_analysis_label(""))
        labels = {name: output.labels for output in directory.outputs for name in output.files}
        for name in directory.files:
            if name.endswith(".caption.md"):
                continue
            caption_path = get_caption_path(plan, directory.name, name)
            entries[directory.path / name] = {
                "caption": str(caption_path.absolute()) if caption_path.exists() else None,
                "category": directory.name or "Results",
                "subcategory": SUBCATEGORIES.get(name.partition("/")[0], "Numbers"),
                "labels": {"analysis": analysis, **labels.get(name, {}), "file": Path(name).name},
            }
    return entries
