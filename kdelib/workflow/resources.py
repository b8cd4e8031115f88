"""The memory and time that a job requests from a cluster."""

from pathlib import Path

from kdelib.config.figures import CompositeConfig
from kdelib.errors import compute_pixel_count
from kdelib.workflow.artifacts import Job
from kdelib.workflow.inputs import SourceFingerprint

BASE_MEMORY_MB = 600
"""The memory of Snakemake and the libraries, with a margin."""
THROUGHPUT_MB_PER_MINUTE = 200
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


def estimate_memory_mb(job: Job, attempt: int) -> int:
    """Return the memory for `job`, from the size of its inputs. `attempt` starts at 1."""
    return attempt * (BASE_MEMORY_MB + _estimate_data_mb(job) + _estimate_canvas_mb(job))


def estimate_minutes(job: Job, attempt: int, base_minutes: int) -> int:
    """Return the time limit of `job`: `base_minutes` plus a term for the size of its inputs."""
    return attempt * (base_minutes + _estimate_data_mb(job) // THROUGHPUT_MB_PER_MINUTE)


def _estimate_data_mb(job: Job) -> int:
    if "fingerprints" not in job.arguments:
        input_mb = sum(_get_file_size_mb(upstream.output_path) for upstream in job.dependencies)
        return round(2 * input_mb)
    fingerprints: list[SourceFingerprint] = job.arguments["fingerprints"]
    # A field of 2 bytes becomes 8, and sorting with weights and groups makes several copies.
    return round(
        sum(
            _get_file_size_mb(fingerprint.path)
            * (16 if fingerprint.source.name.endswith(TEXT_SUFFIXES) else 80)
            for fingerprint in fingerprints
        )
    )


def _estimate_canvas_mb(job: Job) -> int:
    """Return the memory of a figure's raster. An automatic height is taken to equal the width."""
    if job.rule != "figure":
        return 0
    composite: CompositeConfig = job.arguments["composite"]
    return round(
        8e-6
        * compute_pixel_count(composite.width, composite.height or composite.width, composite.dpi)
    )


def _get_file_size_mb(path: Path) -> float:
    return path.stat().st_size / 1e6 if path.exists() else 0
