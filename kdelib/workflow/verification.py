"""`kdelib verify`: rebuild a project in a temporary directory, and compare each result file.

The results are untrusted. Their provenance can never make a file equal: it decides only whether
an unequal image is `DIFFERENT` or `NOT_COMPARED`.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kdelib.workflow.digests import hash_bytes
from kdelib.workflow.execution import execute_plan
from kdelib.workflow.file_comparison import (
    FileComparison,
    Spread,
    Verdict,
    compare_content,
    normalize_line_ends,
    parse_spreads,
)
from kdelib.workflow.manifest import PROVENANCE_FILE, read_output_hashes, read_provenance
from kdelib.workflow.outputs import load_outputs
from kdelib.workflow.plan import OutputDirectory, Plan, load_plan, validate_local_inputs
from kdelib.workflow.provenance import build_provenance

DRAWING_PACKAGES = ("kdelib", "matplotlib", "pillow", "fonttools")
ENVIRONMENT_KEYS = ("versions", "code", "outputs", "checksum")
"""The keys of the provenance that may differ for the same data and settings."""
MISSING_FILE = FileComparison(Verdict.DIFFERENT, "it is missing")


def verify_results(config_paths: Sequence[Path]) -> dict[Path, FileComparison]:
    """Rebuild the project of `config_paths`, and compare each result. The project is unchanged."""
    with tempfile.TemporaryDirectory() as cache_root:
        plan = load_plan(config_paths, {}, Path(cache_root, "rebuild"))
        validate_local_inputs(plan)
        _copy_downloads(Plan(plan.config), plan)
        execute_plan(plan)
        return compare_results(plan)


def compare_results(plan: Plan) -> dict[Path, FileComparison]:
    """Compare each file in the results directory with the artifacts of the executed `plan`."""
    comparisons: dict[Path, FileComparison] = {}
    all_spreads: list[Spread] = []
    outputs = load_outputs(plan)
    # The root is last, because its figures and tables come from those of the other directories.
    for directory in sorted(plan.directories.values(), key=lambda directory: directory.is_root):
        files = {
            name: content
            for output in outputs[directory.name]
            for name, content in output.files.items()
        }
        spreads = parse_spreads(files.get("statistics.csv", b""))
        all_spreads += spreads
        upstream = comparisons if directory.is_root else {}
        comparisons |= _compare_directory(plan, directory, files, spreads or all_spreads, upstream)
    for path in _list_files(plan.results_directory):
        comparisons.setdefault(path, FileComparison(Verdict.NOT_COMPARED, "it is not expected"))
    return dict(sorted(comparisons.items()))


def get_exit_status(verdicts: Iterable[Verdict]) -> int:
    """Return 1 if any of `verdicts` is different, else 2 if any is not compared, else 0."""
    verdicts = set(verdicts)
    if Verdict.DIFFERENT in verdicts:
        return 1
    return 2 if Verdict.NOT_COMPARED in verdicts else 0


def _copy_downloads(source_plan: Plan, target_plan: Plan) -> None:
    """Copy the kept downloads of `source_plan`, and the records of which versions it uses."""
    targets = {source_plan.cache_directory / "fetch": target_plan.cache_directory / "fetch"}
    for key, input_file in source_plan.inputs.items():
        targets[input_file.versions_directory] = target_plan.inputs[key].versions_directory
    for source, target in targets.items():
        if source.is_dir():
            shutil.copytree(source, target)


def _compare_directory(
    plan: Plan,
    directory: OutputDirectory,
    files: Mapping[str, bytes],
    spreads: Sequence[Spread],
    upstream: Mapping[Path, FileComparison],
) -> dict[Path, FileComparison]:
    """Compare `directory` with its rebuilt `files`. `upstream` covers the tables that it draws."""
    comparisons = {}
    published_hashes = {}
    for name, expected in files.items():
        path = directory.path / name
        if not path.is_file():
            comparisons[path] = MISSING_FILE
            continue
        actual = path.read_bytes()
        comparisons[path] = compare_content(name, actual, expected, spreads)
        published_hashes[name] = {hash_bytes(actual), hash_bytes(normalize_line_ends(actual))}
    hashes = {name: hash_bytes(content) for name, content in files.items()}
    provenance = build_provenance(plan, directory, hashes)
    rebuilt = json.loads(provenance)
    recorded = read_provenance(directory.path)
    recorded_hashes = recorded.get("outputs", {})
    unedited_names = {
        name
        for name in published_hashes
        if str(recorded_hashes.get(name)) in published_hashes[name]
    }
    path = directory.path / PROVENANCE_FILE
    comparisons[path] = MISSING_FILE
    has_same_inputs = _has_same_inputs(plan, directory, recorded, rebuilt)
    if path.is_file():
        comparisons[path] = compare_content(PROVENANCE_FILE, path.read_bytes(), provenance)
    is_consistent = has_same_inputs and unedited_names == set(recorded_hashes) == set(files)
    if is_consistent and comparisons[path].verdict is Verdict.DIFFERENT:
        reason = "the same data and settings, with other software, processor or line ends"
        comparisons[path] = FileComparison(Verdict.WITHIN_ROUNDING, reason)
    if has_same_inputs and _may_draw_differently({**upstream, **comparisons}, recorded, rebuilt):
        reason = "its bytes differ, as they may with other software or another processor"
        for name in unedited_names:
            is_image = name.startswith("figures/") and not name.endswith(".md")
            if is_image and comparisons[directory.path / name].verdict is Verdict.DIFFERENT:
                comparisons[directory.path / name] = FileComparison(Verdict.NOT_COMPARED, reason)
    for name in read_output_hashes(directory.path).keys() - files.keys() - {PROVENANCE_FILE}:
        reason = "the config does not make it"
        comparisons[directory.path / name] = FileComparison(Verdict.DIFFERENT, reason)
    return comparisons


def _has_same_inputs(
    plan: Plan, directory: OutputDirectory, recorded: Mapping[str, Any], rebuilt: Mapping[str, Any]
) -> bool:
    """Return whether two provenances agree on all but `ENVIRONMENT_KEYS` and sources' line ends."""
    recorded_text, rebuilt_text = (
        json.dumps({key: value for key, value in provenance.items() if key not in ENVIRONMENT_KEYS})
        for provenance in (recorded, rebuilt)
    )
    if directory.name in plan.analyses:
        for fingerprint in plan.get_fingerprints(directory.name):
            if fingerprint.sha256 not in recorded_text:
                for sha256 in _hash_with_each_line_end(fingerprint.path):
                    recorded_text = recorded_text.replace(sha256, fingerprint.sha256)
    return recorded_text == rebuilt_text


def _hash_with_each_line_end(path: Path) -> Iterator[str]:
    """Yield the SHA-256 of the file at `path` with LF line ends, and with CRLF line ends."""
    for line_end in (b"\n", b"\r\n"):
        digest = hashlib.sha256()
        with path.open("rb") as file:
            for line in file:
                digest.update(line.replace(b"\r\n", b"\n").replace(b"\n", line_end))
        yield digest.hexdigest()


def _may_draw_differently(
    comparisons: Mapping[Path, FileComparison],
    recorded: Mapping[str, Any],
    rebuilt: Mapping[str, Any],
) -> bool:
    """Return whether the tables agree, but their last digits or the drawing software do not."""
    verdicts = {verdict for path, (verdict, _) in comparisons.items() if path.suffix == ".csv"}
    versions = recorded.get("versions")
    has_other_software = isinstance(versions, dict) and any(
        versions.get(name) != rebuilt["versions"][name] for name in DRAWING_PACKAGES
    )
    is_other_machine = has_other_software or Verdict.WITHIN_ROUNDING in verdicts
    return is_other_machine and Verdict.DIFFERENT not in verdicts


def _list_files(directory: Path) -> Iterator[Path]:
    """Yield the files and symbolic links under `directory`, except hidden ones."""
    for path in directory.glob("[!.]*"):
        if path.is_dir() and not path.is_symlink():
            yield from _list_files(path)
        else:
            yield path
