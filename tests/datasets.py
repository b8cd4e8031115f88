"""Reference data sets for the tests; docs/gallery.md credits their sources."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from kdelib.io.sources.location import GEYSER_PATH

REPOSITORY_ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = REPOSITORY_ROOT / "docs" / "gallery" / "data"

geyser = pd.read_csv(GEYSER_PATH)
WAITING_TIMES = geyser.waiting.to_numpy(float)
GALAXY_VELOCITIES = pd.read_csv(DATA_DIRECTORY / "galaxies.csv").velocity.to_numpy(float)
RIVER_LENGTHS = pd.read_csv(DATA_DIRECTORY / "rivers.csv").miles.to_numpy(float)
SETOSA_PETAL_WIDTHS = pd.read_csv(DATA_DIRECTORY / "iris.csv").petal_width[:50].to_numpy()


def compute_normal_quantiles(n):
    """Return a deterministic sample: the standard normal quantiles at (i + 0.5) / `n`."""
    return ndtri((np.arange(n) + 0.5) / n)
