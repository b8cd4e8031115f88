"""The only code that modifies a results directory: a journaled sequence of renames.

It runs as a separate program, and imports nothing from kdelib so that it starts quickly.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

TEMPORARY_FILE_PATTERN = ".*.kdelib-[no][el][wd]"
"""A glob for the incoming (`new`) and outgoing (`old`) files beside their targets."""
COMMIT_RECORD = "committed"


def commit_files(
    journal_path: Path, root: Path, staged_paths: dict[Path, Path], obsolete_paths: list[Path]
) -> None:
    """Move the values of `staged_paths` to their keys and delete `obsolete_paths`, all or none.

    Call `recover_commit` afterwards in any case: it rolls back after an error or a kill, and
    removes the outgoing files, and the directories below `root` that are then empty.
    """
    outgoing_paths = [path for path in staged_paths if os.path.lexists(path)] + obsolete_paths
    record = {"root": root, "incoming": list(staged_paths), "outgoing": outgoing_paths}
    with journal_path.open("x") as journal:
        _lock_file(journal.fileno())
        print(json.dumps(record, default=str), file=journal, flush=True)
        for path, staged_path in staged_paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            # This copies if the target is on another file system, so it precedes the renames.
            shutil.move(staged_path, _get_temporary_path(path, "new"))
        for path in outgoing_paths:
            path.replace(_get_temporary_path(path, "old"))
        for path in staged_paths:
            _get_temporary_path(path, "new").replace(path)
        journal.write(COMMIT_RECORD)


def recover_commit(journal_path: Path) -> None:
    """Roll back the transaction in `journal_path` unless it committed, and remove its traces.

    This waits for a transaction that is still running, and may itself be interrupted and repeated.
    """
    try:
        journal = journal_path.open("r+", errors="replace")
    except FileNotFoundError:
        return
    with journal:
        _lock_file(journal.fileno())
        with suppress(json.JSONDecodeError):  # no file is moved until the record is complete
            record = json.loads(journal.readline())
            incoming_paths = list(map(Path, record["incoming"]))
            outgoing_paths = list(map(Path, record["outgoing"]))
            if journal.read() != COMMIT_RECORD:
                _roll_back(incoming_paths, outgoing_paths)
            for path in incoming_paths:
                remove_path(_get_temporary_path(path, "new"), Path(record["root"]))
            for path in outgoing_paths:
                remove_path(_get_temporary_path(path, "old"), Path(record["root"]))
    journal_path.unlink(missing_ok=True)  # Windows cannot delete it while it is open


def _lock_file(descriptor: int) -> None:
    with suppress(ImportError, OSError):  # Windows and some cluster file systems have no flock
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _roll_back(incoming_paths: list[Path], outgoing_paths: list[Path]) -> None:
    for path in set(incoming_paths) - set(outgoing_paths):
        if os.path.lexists(path):
            path.unlink()
    for path in outgoing_paths:
        old_path = _get_temporary_path(path, "old")
        if os.path.lexists(old_path):
            old_path.replace(path)


def _get_temporary_path(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.kdelib-{suffix}")


def remove_path(path: Path, root: Path) -> None:
    """Delete `path` if it exists, and its parents below `root` that are then empty."""
    if path.is_dir():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
    for parent in path.parents:
        if root in parent.parents:
            with suppress(OSError):  # it is not empty
                parent.rmdir()


def main() -> None:
    """Call `commit_files` with the JSON list of arguments on stdin."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGINT)):
        signal.signal(signal_number, signal.SIG_IGN)
    journal, root, staged, obsolete = json.load(sys.stdin)
    staged_paths = {Path(target): Path(source) for target, source in staged}
    try:
        commit_files(Path(journal), Path(root), staged_paths, list(map(Path, obsolete)))
    except OSError as error:
        sys.exit(f"{error.filename2 or error.filename or journal}: {error.strerror}")
    finally:
        with suppress(OSError):  # the parent, or the next run, repeats this and reports the error
            recover_commit(Path(journal))


if __name__ == "__main__":
    main()
