"""Run a sweep locally and on Slurm, for a small and a larger input. `make test-slurm` starts it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

CONFIG = """
data: {source: ../values.csv, column: x}
estimates:
  kernel: [gaussian, epanechnikov, biweight, triweight, cosine]
  bandwidth: [sj, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6,
              0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1, 1.5, 2]
band: {level: 0.95}
figures:
  - {kind: density, estimates: gaussian_sj, formats: [png, pdf, svg]}
  - {kind: cdf, estimates: [biweight_1, cosine_2], formats: [png, pdf, svg]}
"""
OUTPUT_COUNT = 100 + 2 * 4 + 8
"""The tables, the figures with their captions, and the files that describe them."""
EXPECTED_RULES = [*2 * ["densities_density"], *2 * ["figure"], "independence", "prepare"]
SLURM_OPTIONS = (
    "--workflow-profile=slurm",
    # This cluster has no accounting database, and no other users whom frequent polling would slow.
    "--slurm-no-account",
    "--slurm-status-command=squeue",
    "--slurm-init-seconds-before-status-checks=2",
    "--seconds-between-status-checks=2",
)


class Job(NamedTuple):
    rule: str
    cores: int
    mem_mb: int
    minutes: int
    elapsed: str


def run_command(*command: str, directory: Path | None = None) -> str:
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=900)
    if process.returncode:
        logs = "".join(log.read_text() for log in Path.home().rglob("slurm_logs/**/*.log"))
        raise SystemExit(f"{process.stdout}{process.stderr}{logs}\nFAILED: {' '.join(command)}")
    return process.stdout


def assert_claim(condition: bool, claim: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def build_outputs(project: Path, *options: str) -> dict[Path, bytes]:
    """Make a project, run it, and read its results."""
    run_command(str(Path(sys.executable).with_name("kdelib")), "init", str(project))
    (project / "config.yaml").write_text(CONFIG)
    run_command(sys.executable, "-m", "snakemake", *options, directory=project)
    results = project / "results"
    return {p.relative_to(results): p.read_bytes() for p in results.rglob("*") if p.is_file()}


def list_slurm_jobs() -> list[Job]:
    """Return every job so far, oldest first, as Slurm recorded it."""
    jobs = []
    listing = run_command(
        "squeue", "--noheader", "--states=all", "--sort=i", "--format=%k %C %m %l %M"
    )
    for rule, cores, memory, limit, elapsed in map(str.split, listing.splitlines()):
        hours, minutes, _ = map(int, f"0:{limit}".split(":")[-3:])
        mem_mb = int(memory[:-1]) * {"M": 1, "G": 1024}[memory[-1]]
        name = rule.removeprefix("rule_").partition("_wildcards")[0]
        jobs.append(Job(name, int(cores), mem_mb, 60 * hours + minutes, elapsed))
    return jobs


def compare_executors(row_count: int) -> list[Job]:
    directory = Path(tempfile.mkdtemp())
    source = directory / "values.csv"
    np.savetxt(
        source, np.random.default_rng(0).normal(size=row_count), "%.6f", header="x", comments=""
    )
    print(f"\n{row_count:,} rows, {source.stat().st_size:,} bytes", flush=True)
    earlier_job_count = len(list_slurm_jobs())
    local = build_outputs(directory / "local", "--cores=1")
    remote = build_outputs(directory / "slurm", *SLURM_OPTIONS)
    jobs = sorted(list_slurm_jobs()[earlier_job_count:])
    print(*jobs, sep="\n")
    differing = sorted(str(p) for p in {*local, *remote} if local.get(p) != remote.get(p))
    assert_claim(not differing, f"no output differs by a byte {' '.join(differing)}")
    assert_claim(len(remote) == OUTPUT_COUNT, f"there are {OUTPUT_COUNT} outputs")
    assert_claim(
        [job.rule for job in jobs] == EXPECTED_RULES, "Slurm got 6 jobs, and publishing was not one"
    )
    return jobs


def main() -> None:
    if "SANDBOX" not in os.environ:
        raise SystemExit("This would submit jobs to a real cluster. Run `make test-slurm`.")
    small = compare_executors(1_000)
    large = compare_executors(3_000_000)
    pairs = list(zip(small, large, strict=True))
    print()
    assert_claim(
        all(job.cores == 1 and job.mem_mb < 2000 for job in large), "groups sum no cores or MB"
    )
    assert_claim(
        all(a.mem_mb < b.mem_mb for a, b in pairs), "each job's memory grows with the input"
    )
    assert_claim(any(a.minutes < b.minutes for a, b in pairs), "run time grows with the input")


if __name__ == "__main__":
    main()
