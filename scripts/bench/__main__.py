"""Prints the tables of docs/speed.md. Name parts to run only those."""

import argparse
import logging
import tempfile
import warnings
from pathlib import Path

import getdist

import kdelib
from scripts.bench.automatic import time_curves, time_tasks
from scripts.bench.comparing import time_comparisons
from scripts.bench.features import time_features
from scripts.bench.library import time_estimates, time_sj
from scripts.bench.reading import time_reading
from scripts.bench.targets import time_targets
from scripts.bench.workflows import time_scaling, time_workflows

PARTS = {
    part.__name__.removeprefix("time_"): part
    for part in (
        time_targets,
        time_workflows,
        time_estimates,
        time_curves,
        time_tasks,
        time_comparisons,
        time_sj,
        time_features,
        time_reading,
        time_scaling,
    )
}

parser = argparse.ArgumentParser(prog="python -m scripts.bench", description=__doc__)
parser.add_argument("parts", nargs="*", type=PARTS.__getitem__, metavar="|".join(PARTS))
warnings.simplefilter("ignore", kdelib.KdelibWarning)
getdist.chains.print_load_details = False
logging.disable()  # GetDist logs a warning for each skewed sample
for part in parser.parse_args().parts or PARTS.values():
    with tempfile.TemporaryDirectory() as directory:
        part(Path(directory))
