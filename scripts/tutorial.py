"""Runs the steps of docs/tutorial.md, for its test and for its figure."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
ASSETS = PAGE.with_suffix("")
FIGURE = Path("study", "results", "figures", "figure1.png")


def run_tutorial(directory: Path) -> Iterator[tuple[str, subprocess.CompletedProcess[str]]]:
    """Follow the page in the empty `directory`; yield each `sh` block's stated and real output.

    A `yaml` block replaces the project's config. A `text` block states the output of the `sh` block
    before it.
    """
    shutil.copy(ASSETS / "field-sheet.csv", directory)
    project = directory / "study"
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    for (language, text), (next_language, next_text) in pairwise([*blocks, ("", "")]):
        if language == "yaml":
            (project / "config.yaml").write_text(text, encoding="utf-8")
        elif language == "sh":
            process = subprocess.run(
                ["bash", "-ec", text],
                cwd=project if project.exists() else directory,
                env=os.environ | {"PATH": search_path},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            yield next_text if next_language == "text" else "", process
