"""The update of all results in one transaction, with backups of the user's edits."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from kdelib.errors import KdelibError
from kdelib.text.formatting import join_truncated
from kdelib.workflow import commit
from kdelib.workflow.artifacts import JobOutput, replace_atomically
from kdelib.workflow.digests import compute_digest, hash_bytes, hash_file
from kdelib.workflow.inputs import get_download_directory
from kdelib.workflow.jobs import AnalysisSummary
from kdelib.workflow.manifest import (
    MANIFEST_FILE,
    PROVENANCE_FILE,
    Manifest,
    find_recorded_files,
    has_hash,
    read_manifest,
)
from kdelib.workflow.migration import find_legacy_cache_paths, migrate_downloads
from kdelib.workflow.outputs import load_outputs
from kdelib.workflow.plan import OutputDirectory, Plan
from kdelib.workflow.provenance import build_provenance, build_provenance_metadata
from kdelib.workflow.report import get_caption_path

BACKUP_DIRECTORY = Path(".snakemake", "kdelib", "replaced")
JOURNAL_FILE = "publish/journal"
"""Relative to the cache directory. It exists only while a commit is running or interrupted."""
MAX_PRINTED_NOTES = 12
MAX_PRINTED_PATHS = 6


def recover_results(cache_root: Path) -> None:
    """Make whole the results of each output in `cache_root` whose commit was killed."""
    for journal_path in cache_root.glob(f"*/{JOURNAL_FILE}"):
        commit.recover_commit(journal_path)


class Publisher:
    """The update that `plan` requires of its results directory, as that is at construction."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        metadata = [build_provenance_metadata(plan, entry) for entry in plan.directories.values()]
        self._digest = compute_digest(metadata, [job.artifact for job in plan.output_jobs])
        records = find_recorded_files(plan.results_directory, plan.cache_directory, plan.analyses)
        self._recorded_paths = {path for path, _ in records}
        self._unedited_paths = {path for path, sha256 in records if has_hash(path, sha256)}
        input_paths = {input_file.path.resolve() for input_file in plan.inputs.values()}
        self._obsolete_paths = sorted(
            path
            for path in self._unedited_paths.difference(plan.output_paths)
            if path.resolve() not in input_paths
        )
        self._legacy_paths = find_legacy_cache_paths(plan.results_directory)
        # Left by a killed commit without a journal: that of format 2, or of a deleted cache.
        self._temporary_paths = [
            path
            for directory in {path.parent for path in (*self._recorded_paths, *plan.output_paths)}
            for path in directory.glob(commit.TEMPORARY_FILE_PATTERN)
        ]
        self._staging_directory = plan.cache_directory / "publish" / "staging"
        self._staged_paths: dict[Path, Path] = {}
        """The staged copy of each file that differs, by target path."""
        self._hashes: dict[str, str] = {}
        """The `Manifest.hashes` of the directories staged so far."""

    def is_up_to_date(self) -> bool:
        """Return whether `publish_files` would change nothing."""
        manifest = read_manifest(self._plan.cache_directory)
        if self._obsolete_paths or self._legacy_paths or self._temporary_paths:
            return False
        return manifest.digest == self._digest and all(
            has_hash(self._plan.results_directory / name, sha256)
            for name, sha256 in manifest.hashes.items()
        )

    def publish_files(self) -> list[str]:
        """Stage and commit the changed files, and return the messages for the terminal.

        Raise `KdelibError`, and change nothing, if that would replace a file of the user's own.
        """
        plan = self._plan
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        outputs = load_outputs(plan)
        notes = {
            directory: self._stage_directory(directory, outputs[name])
            for name, directory in plan.directories.items()
        }
        manifest = Manifest(str(plan.results_directory), self._digest, self._hashes)
        self._stage_file(plan.cache_directory / MANIFEST_FILE, manifest.encode())
        edited_paths = [
            path
            for path in plan.output_paths
            if path in self._staged_paths
            and os.path.lexists(path)
            and path not in self._unedited_paths
        ]
        self._validate_ownership(edited_paths)
        for path in edited_paths:
            _back_up_file(path)
        migrate_downloads(plan.results_directory, get_download_directory(plan.cache_directory))
        self._run_commit_process()
        changed_notes = {
            directory: directory_notes
            for directory, directory_notes in notes.items()
            if any(directory.path / name in self._staged_paths for name in directory.files)
        }
        return _format_messages(changed_notes or notes, edited_paths, self._obsolete_paths)

    def _stage_directory(self, directory: OutputDirectory, outputs: list[JobOutput]) -> list[str]:
        """Stage the files of `directory` and their report captions, and return its notes."""
        hashes: dict[str, str] = {}
        notes: list[str] = []
        for output in outputs:
            if isinstance(output.value, AnalysisSummary):
                notes += output.value.notes
            for name, content in output.files.items():
                hashes[name] = self._stage_file(directory.path / name, content)
            for name, text in output.captions.items():
                self._stage_file(get_caption_path(self._plan, directory.name, name), text.encode())
        provenance = build_provenance(self._plan, directory, hashes)
        hashes[PROVENANCE_FILE] = self._stage_file(directory.path / PROVENANCE_FILE, provenance)
        for name, sha256 in hashes.items():
            self._hashes[Path(directory.name, name).as_posix()] = sha256
        return notes

    def _stage_file(self, target_path: Path, content: bytes) -> str:
        """Stage `content` unless the file at `target_path` equals it, and return its SHA-256."""
        sha256 = hash_bytes(content)
        if not has_hash(target_path, sha256):
            staged_path = self._staging_directory / str(len(self._staged_paths))
            with replace_atomically(staged_path) as temporary_path:
                temporary_path.write_bytes(content)
            self._staged_paths[target_path] = staged_path
        return sha256

    def _validate_ownership(self, paths: Iterable[Path]) -> None:
        """Raise `KdelibError` unless each of `paths` is an edited version of kdelib's own file."""
        foreign_paths = [
            path for path in paths if path not in self._recorded_paths or not path.is_file()
        ]
        if foreign_paths:
            raise KdelibError(
                f"{_format_paths(foreign_paths)}: kdelib did not write this, and will not replace "
                "it. Move it away, or set output to another directory. "
                f"{self._plan.results_directory} is unchanged."
            )

    def _run_commit_process(self) -> None:
        """Run `commit_files` in a new session, which signals to the run's group do not reach."""
        for path in self._temporary_paths:
            commit.remove_path(path, self._plan.results_directory)
        journal_path = self._plan.cache_directory / JOURNAL_FILE
        arguments = [
            journal_path,
            self._plan.results_directory,
            list(self._staged_paths.items()),
            self._obsolete_paths + self._legacy_paths,
        ]
        process = subprocess.run(
            [sys.executable, "-I", "-S", commit.__file__],
            input=json.dumps(arguments, default=str),
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        commit.recover_commit(journal_path)  # in case that process could not
        if process.returncode < 0:
            raise KdelibError("The process that renames the results was killed. Run again.")
        if process.returncode:
            cause = process.stderr.strip()
            raise KdelibError(f"{cause}. {self._plan.results_directory} is unchanged.")


def _back_up_file(path: Path) -> None:
    BACKUP_DIRECTORY.mkdir(parents=True, exist_ok=True)
    shutil.copy2(path, BACKUP_DIRECTORY / f"{hash_file(path)[:8]}-{path.name}")


def _format_messages(
    notes: dict[OutputDirectory, list[str]], edited_paths: list[Path], obsolete_paths: list[Path]
) -> list[str]:
    """Return the notes of each directory, then where its outputs are, then what was removed."""
    messages = [message for item in notes.items() for message in _format_notes(*item)]
    if edited_paths:
        messages.append(
            f"kdelib note: {_format_paths(edited_paths)}: not as kdelib wrote it, so it was made "
            f"again. Your version is in {BACKUP_DIRECTORY}/"
        )
    for directory in notes:
        messages += _format_locations(directory)
    if obsolete_paths:
        messages.append(f"kdelib removed: {_format_paths(obsolete_paths)}")
    return messages


def _format_notes(directory: OutputDirectory, notes: list[str]) -> list[str]:
    omitted_count = len(notes) - MAX_PRINTED_NOTES
    if omitted_count > 0:
        overflow_note = f"{omitted_count} more are in {directory.path}/summary.csv"
        notes = [*notes[:MAX_PRINTED_NOTES], overflow_note]
    prefix = "kdelib note" if directory.is_root else f"kdelib note on {directory.name}"
    return [f"{prefix}: {note}" for note in notes]


def _format_locations(directory: OutputDirectory) -> list[str]:
    messages = []
    for output in directory.outputs:
        if output.files[0].startswith("figures/"):
            first_image, *other_images, _caption = output.files
            suffixes = "".join(f", {Path(image).suffix}" for image in other_images)
            messages.append(f"kdelib figure: {directory.path / first_image}{suffixes}")
        elif output.files[0].startswith("tables/"):
            messages.append(f"kdelib table: {directory.path / output.files[0]}, .md, .tex")
    if not messages and "summary.csv" in directory.files:
        messages.append(f"kdelib tables: {directory.path}/")
    return messages


def _format_paths(paths: Collection[Path]) -> str:
    return join_truncated(list(map(str, paths)), MAX_PRINTED_PATHS)
