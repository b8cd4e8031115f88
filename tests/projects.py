"""A temporary project, built through Snakemake or, for speed, in this process."""

import contextlib
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import yaml

from kdelib.workflow.execution import execute_plan, prune_cache
from kdelib.workflow.plan import CACHE_ROOT, load_plan, validate_local_inputs
from kdelib.workflow.publishing import Publisher, recover_results
from kdelib.workflow.scaffold import build_project_files

MINIMAL_CONFIG = {
    "data": {"source": "geyser", "column": "waiting"},
    "estimates": [{"kernel": "gaussian", "bandwidth": 2}],
    "figures": [],
}
LOW_DPI_FIGURE = {"kind": "density", "formats": ["png"], "dpi": 50}


def read_csv_round_trip(file):
    """Read `file` with exact floats. Before pandas 3, the default parser lost the last digit."""
    options = {"float_precision": "round_trip"} if pd.__version__ < "3" else {}
    return pd.read_csv(file, **options)


class Project:
    """A project in `directory`, which is created from the template unless it exists."""

    def __init__(self, directory):
        self.directory = directory
        self.results_directory = directory / "results"
        if not directory.exists():
            for name, content in build_project_files().items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(content)

    def write_config(self, file_name="config.yaml", **settings):
        """Write `MINIMAL_CONFIG`, updated with `settings`, to `file_name`."""
        text = yaml.safe_dump(MINIMAL_CONFIG | settings, allow_unicode=True, sort_keys=False)
        self.write_file(file_name, text)

    def write_file(self, name, text):
        """Write `text` to the path `name` within the project."""
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text, encoding="utf-8")

    def build_command(self, *arguments, python=sys.executable):
        """Return the command that runs Snakemake with `arguments` on the interpreter `python`."""
        return [python, "-m", "snakemake", "--cores", "4", *arguments]

    def run_snakemake(self, *arguments, expect_success=True, env=None, python=sys.executable):
        """Run Snakemake, and return its stdout and stderr. Set `job_counts`, by rule name."""
        earlier_logs = set(self.directory.glob(".snakemake/log/*"))
        process = subprocess.run(
            self.build_command(*arguments, python=python),
            cwd=self.directory,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert (process.returncode == 0) == expect_success, process.stdout
        assert "Traceback" not in process.stdout
        new_logs = set(self.directory.glob(".snakemake/log/*")) - earlier_logs
        log = "".join(path.read_text("utf-8") for path in new_logs)
        self.job_counts = Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", log))
        return process.stdout

    def run_in_process(self):
        """Do what `run_snakemake` does with config.yaml, on the same cache; return the messages."""
        with contextlib.chdir(self.directory):
            recover_results(CACHE_ROOT)
            plan = load_plan([Path("config.yaml")], {})
            validate_local_inputs(plan)
            return self._publish_plan(plan)

    def build_results(self, **settings):
        """Build and publish `MINIMAL_CONFIG | settings` in this process; return the messages."""
        overrides = MINIMAL_CONFIG | settings | {"output": str(self.results_directory)}
        return self._publish_plan(load_plan([], overrides, self.directory / CACHE_ROOT / "work"))

    def _publish_plan(self, plan):
        self.plan = plan
        self.job_counts = Counter(job.rule for job in execute_plan(plan))
        publisher = Publisher(plan)
        if publisher.is_up_to_date():
            return ""
        messages = publisher.publish_files()
        prune_cache(plan)
        return "\n".join(messages)

    def write_data(self, frame, **keys):
        """Save `frame` as data.csv, and return a `data` section for its first column and `keys`."""
        frame = pd.DataFrame(frame)
        frame.to_csv(self.directory / "data.csv", index=False)
        return {"source": str(self.directory / "data.csv"), "column": frame.columns[0], **keys}

    def read_table(self, name):
        """Return the CSV file `name` in the results directory as a DataFrame."""
        return read_csv_round_trip(self.results_directory / name)

    def read_results(self):
        """Return the bytes of every file in the results directory, by relative path."""
        paths = (path for path in self.results_directory.rglob("*") if path.is_file())
        return {
            path.relative_to(self.results_directory).as_posix(): path.read_bytes() for path in paths
        }
