"""The terminal output of a run: a progress bar, and kdelib's messages at the end."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from kdelib.progress import create_progress_bar


class Console:
    """Collects messages, and prints them after those of Snakemake.

    Jobs in other processes, as on a cluster, append their messages to the file `spool_path`.
    """

    def __init__(self, spool_path: Path, is_main_process: bool) -> None:
        self._spool_path = spool_path
        self._is_main_process = is_main_process
        self._messages: list[str] = []
        self._progress_bar: Any = None
        self.has_errors = False

    def add_messages(self, *messages: str) -> None:
        """Queue `messages` for the end of the run."""
        if self._is_main_process:
            self._messages += messages
        else:
            with suppress(OSError), self._spool_path.open("a", encoding="utf-8") as file:
                file.writelines(message + "\n" for message in messages)

    def add_error(self, cause: str) -> None:
        """Queue the `cause` of a job's failure. A subprocess also prints it immediately."""
        message = f"kdelib: {cause}"
        self.has_errors = True
        self.add_messages(message)
        if not self._is_main_process:
            print(message, file=sys.stderr, flush=True)

    def flush_messages(self) -> None:
        """Close the progress bar, and print each distinct message to stderr."""
        if self._progress_bar is not None:
            self._progress_bar.close()
        with suppress(OSError):
            self._messages += self._spool_path.read_text("utf-8", "replace").splitlines()
            self._spool_path.unlink()
        for message in dict.fromkeys(self._messages):
            print(message, file=sys.stderr)

    def update_progress(self, finished_count: int, job_count: int) -> None:
        """Show that `finished_count` of `job_count` jobs are done."""
        if self._progress_bar is None:
            self._progress_bar = create_progress_bar("kdelib", job_count, " jobs", unit_scale=False)
        self._progress_bar.total = job_count  # grows after a download
        self._progress_bar.update(finished_count - self._progress_bar.n)
