"""Whole runs of `snakemake --cores 4`, from clean, with one PNG figure."""

import contextlib
import io
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml

from kdelib.cli import init_project
from kdelib.io.sources.location import GEYSER_PATH
from kdelib.workflow.scaffold import TEMPLATE_DIRECTORY
from scripts.bench import measure

PLAIN = Path(__file__).with_name("plain")
# A child starts with its parent's peak memory, so a small process in between does the measuring.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "snakemake", "--cores", "4"], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


class Case(NamedTuple):
    source: Path
    column: str
    grid: tuple[float, float, int]
    pairs: list[tuple[str, float]]


def time_workflow(project: Path, clean: bool = True) -> tuple[float, float]:
    """Run Snakemake in `project`; return the seconds and the peak memory in GB."""
    for name in ("results", ".snakemake", ".kdelib") if clean else ():
        shutil.rmtree(project / name, ignore_errors=True)
    run = subprocess.run(
        [sys.executable, "-c", LAUNCHER], cwd=project, capture_output=True, text=True
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    seconds, gigabytes = map(float, run.stdout.split())
    return seconds, gigabytes


def create_project(project: Path, settings: dict[str, Any]) -> Path:
    with contextlib.redirect_stdout(io.StringIO()):
        init_project(project)
    return _write_config(project, settings)


def create_kdelib_project(directory: Path, case: Case) -> Path:
    settings = {
        "data": {"source": str(case.source), "column": case.column},
        "grid": dict(zip(("min", "max", "points"), case.grid, strict=True)),
        "estimates": [{"kernel": kernel, "bandwidth": h} for kernel, h in case.pairs],
        "figures": [{"kind": "kernels", "formats": ["png"]}],
    }
    return create_project(directory / "kdelib", settings)


def create_plain_project(directory: Path, case: Case) -> Path:
    shutil.copytree(PLAIN, directory / "plain", dirs_exist_ok=True)
    return _write_config(directory / "plain", case._asdict() | {"source": str(case.source)})


def _write_config(project: Path, settings: dict[str, Any]) -> Path:
    (project / "config.yaml").write_text(yaml.safe_dump(settings))
    return project


def compare_with_plain(name: str, directory: Path, case: Case, repeats: int) -> None:
    values = pyarrow.csv.read_csv(case.source)[case.column].to_numpy()
    project = create_kdelib_project(directory, case)
    plain = create_plain_project(directory, case)

    def measure_project(project: Path, tables: str, repeats: int) -> tuple[float, float]:
        seconds = statistics.median(time_workflow(project)[0] for _ in range(repeats))
        errors = []
        for kernel, h in case.pairs[:: len(case.pairs) // 5 + (len(case.pairs) > 5)]:
            table = project / tables / f"{kernel}_{h}.csv"
            x, density = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(0, 1)).T
            errors.append(measure.compute_error(density, x, values, (kernel, h)))
        return seconds, max(errors)

    peer_result = measure_project(plain, "results", repeats)
    measure.print_versus(
        name,
        measure_project(project, "results/densities", max(repeats, 3)),
        "plain workflow",
        peer_result,
    )


def build_geyser_case(pairs: list[tuple[str, float]]) -> Case:
    return Case(GEYSER_PATH, "waiting", (40, 100, 1000), pairs)


def build_simulated_case(file: Path, shape: str, n: int, pairs: list[tuple[str, float]]) -> Case:
    values, _ = measure.draw_sample(shape, n)
    write = pyarrow.csv.write_csv if file.suffix == ".csv" else pyarrow.parquet.write_table
    write(pa.table({"value": values}), file)
    return Case(file, "value", (float(values.min()) - 1, float(values.max()) + 1, 1000), pairs)


def time_workflows(directory: Path) -> None:
    shipped = yaml.safe_load((TEMPLATE_DIRECTORY / "config.yaml").read_text())["estimates"]
    five = [(entry["kernel"], entry["bandwidth"]) for entry in shipped]
    measure.print_versus_header()
    compare_with_plain("the five shipped pairs", directory, build_geyser_case(five), 3)
    geyser_case = build_geyser_case(measure.build_sweep(0.55, 9.5))
    compare_with_plain("100 pairs, geyser", directory, geyser_case, 1)
    pairs = measure.build_sweep(0.03, 0.6)
    case = build_simulated_case(directory / "large.csv", "normal", 10 * measure.MILLION, pairs)
    compare_with_plain("100 pairs, CSV of 10 million", directory, case, 1)


def time_scaling(directory: Path) -> None:
    measure.print_header("run", "time", "peak memory")

    def print_run(name: str, case: Case, clean: bool = True) -> None:
        seconds, gigabytes = time_workflow(create_kdelib_project(directory, case), clean)
        measure.print_row(name, measure.format_duration(seconds), f"{gigabytes:.2f} GB")

    print_run("1,000 pairs, geyser", build_geyser_case(measure.build_sweep(0.55, 9.5, 1000)))
    pairs = measure.build_sweep(0.55, 9.5)
    print_run("100 pairs, geyser", build_geyser_case(pairs))
    print_run("the same, with nothing to do", build_geyser_case(pairs), clean=False)
    print_run(
        "the same, after one bandwidth edit",
        build_geyser_case([("gaussian", 3), *pairs[1:]]),
        False,
    )
    for n in (1, 10, 100):
        case = build_simulated_case(
            directory / "large.parquet", "normal", n * measure.MILLION, pairs[::20]
        )
        print_run(f"5 pairs, Parquet of {n} million", case)
    print_run("the same, with nothing to do", case, clean=False)
