"""Jobs and their artifacts: cache files named by a digest of the code and the job's arguments.

An artifact that exists is therefore never stale, and no other version of kdelib opens it.
"""

import mmap
import pickle
import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

ALIGNMENT = 64
"""Arrays start at a multiple of this many bytes, as NumPy's fastest loops require."""
MIN_MMAP_BYTES = 16_000_000
"""Artifacts from this size are memory-mapped: they open at no cost, and processes share them."""
MAX_WILDCARD_BYTES = 60
"""Two wildcards and a digest must fit in a file name of 255 bytes."""


def sanitize_wildcard(text: str) -> str:
    """Return a short form of `text` that is harmless in a path, a pattern, a command or a graph."""
    truncated = text.encode(errors="replace")[:MAX_WILDCARD_BYTES].decode(errors="ignore")
    return re.sub(r"[^\w+-]+", "_", truncated).strip("_+-") or "data"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write has none
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, so that no reader sees a partial file."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


class JobOutput(NamedTuple):
    """The return value of a job function."""

    value: Any
    """The object that downstream jobs read."""
    files: Mapping[str, bytes] = {}
    """The content to publish, by path relative to the output directory."""
    captions: Mapping[str, str] = {}
    """The captions of those files in the HTML report, by the same paths."""


@dataclass(frozen=True)
class Artifact:
    """A cache file that holds one `JobOutput`."""

    path: Path

    @property
    def identity(self) -> str:
        """The digest that ends the file's name, and represents the artifact in other digests."""
        return self.path.name.rpartition(".")[2]

    def save(self, output: JobOutput) -> None:
        """Write `output` atomically: header size, pickled header, raw arrays, then a CRC-32."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(output, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        header = pickle.dumps((pickled, [array.nbytes for array in arrays]))
        checksum = 0
        with replace_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            for segment in (memoryview(len(header).to_bytes(8)), memoryview(header), *arrays):
                padding = memoryview(bytes(-file.tell() % ALIGNMENT))
                for chunk in (padding, segment):
                    file.write(chunk)
                    checksum = zlib.crc32(chunk, checksum)
            file.write(checksum.to_bytes(4))

    def load(self) -> JobOutput:
        """Return the saved output. Its arrays are read-only views of the file's content."""
        content = self._read_content()
        offset = ALIGNMENT + int.from_bytes(content[:8])
        pickled, array_sizes = pickle.loads(content[ALIGNMENT:offset])
        arrays = []
        for size in array_sizes:
            offset += -offset % ALIGNMENT
            arrays.append(content[offset : offset + size])
            offset += size
        return pickle.loads(pickled, buffers=arrays)

    def has_valid_checksum(self) -> bool:
        """Return whether the file exists and matches its CRC-32."""
        if not self.path.is_file() or self.path.stat().st_size < ALIGNMENT:
            return False
        content = self._read_content()
        return zlib.crc32(content[:-4]) == int.from_bytes(content[-4:])

    def _read_content(self) -> memoryview:
        with self.path.open("rb") as file:
            if self.path.stat().st_size < MIN_MMAP_BYTES:
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@dataclass(eq=False)
class Job:
    """A function with bound arguments, the jobs it depends on, and the artifact it writes."""

    rule: str
    artifact: Artifact
    analysis_name: str
    """Prefixes the job's error messages, unless empty."""
    function: partial[JobOutput]
    dependencies: list["Job"] = field(default_factory=list)
    validate_limits: Callable[[], None] | None = None
    """Raises if the work exceeds a limit. The jobs of an analysis share it, and it runs once."""

    @property
    def output_path(self) -> Path:
        """The path of the job's artifact."""
        return self.artifact.path

    @property
    def arguments(self) -> dict[str, Any]:
        """The bound arguments of `function`, by name."""
        return self.function.keywords

    def copy_for_worker(self) -> "Job":
        """Return a copy with only the fields that another process needs to run the job."""
        return Job(self.rule, self.artifact, self.analysis_name, self.function)


def sort_topologically(jobs: list[Job]) -> list[Job]:
    """Return `jobs` and their transitive dependencies, once each, dependencies first."""
    ordered: dict[Job, None] = {}

    def visit_job(job: Job) -> None:
        if job not in ordered:
            for dependency in job.dependencies:
                visit_job(dependency)
            ordered[job] = None

    for job in jobs:
        visit_job(job)
    return list(ordered)
