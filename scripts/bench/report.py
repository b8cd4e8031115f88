"""A whole report from clean: 12 grouped analyses of diamonds, and 24 figures as PNG and PDF."""

import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from scripts.bench import measure
from scripts.bench.real_columns import load_table
from scripts.bench.workflows import create_project, time_workflow

SCRIPTED = Path(__file__).with_name("scripted")
MEASURES = ("carat", "depth", "table", "price")
GROUPS = ("cut", "color", "clarity")


def create_report_project(directory: Path) -> Path:
    measure.write_csv(load_table("ggplot2", "diamonds"), directory / "stones.csv")
    analyses = {
        f"{column}-{group}": {"data": {"column": column, "group": group}}
        for column in MEASURES
        for group in GROUPS
    }
    figures = [{"kind": "density"}, {"kind": "facets"}]
    settings = {"data": {"source": "../stones.csv"}, "analyses": analyses, "figures": figures}
    return create_project(directory / "kdelib", settings)


def time_report(directory: Path) -> tuple[float, dict[str, float]]:
    """Return kdelib's median seconds, and each script's, run once between two of kdelib's."""
    project = create_report_project(directory)
    commands = {"seaborn": [sys.executable, str(SCRIPTED / "with_seaborn.py")]}
    if shutil.which("Rscript"):
        commands["ggplot2"] = ["Rscript", str(SCRIPTED / "with_ggplot2.R")]
    kdelib_times = [time_workflow(project)[0]]
    peer_times = {}
    for name, command in commands.items():
        (directory / name).mkdir()
        run_script = partial(subprocess.run, command, cwd=directory / name, check=True)
        peer_times[name] = measure.time_call(run_script, 1)
        kdelib_times.append(time_workflow(project)[0])
    return statistics.median(kdelib_times), peer_times
