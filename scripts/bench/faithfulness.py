"""How often an estimate contradicts the rows of a real column. Prints a table of methods.md."""

import argparse
import math
import warnings

import numpy as np

import kdelib
from kdelib.core.arrays import Floats
from scripts.bench.measure import print_header, print_row

MANY_PEAKS = 10


def compute_violations(values: Floats, estimate: kdelib.Estimate) -> dict[str, float]:
    """Return each discrepancy of `estimate` over its limit. One above 1 makes it unfaithful.

    `estimate` must be evaluated at `build_test_points(values)`.
    """
    n = len(values)
    distinct, counts = np.unique(values, return_counts=True)
    below, *cdf, above = estimate.cdf
    gap_starts, midpoints, gap_ends = np.reshape(cdf, (3, len(distinct) - 1))
    cdf_distance = np.abs(midpoints - np.cumsum(counts)[:-1] / n).max()
    dkw_bound = math.sqrt(math.log(2 / 0.01) / (2 * n))
    return {
        "cdf": cdf_distance / max(0.05, dkw_bound),
        "gap": (gap_ends - gap_starts).max() / max(0.1, math.log(100 * n) / n),
        "overshoot": max(below, 1 - above) / max(0.05, 5.3 / n),
    }


def build_test_points(values: Floats) -> Floats:
    """Return the x below the data, at each gap's start, midpoint and end, and above the data.

    Each value owns half a step on both sides. The step is the median gap, if a tenth of the
    rows repeat a value.
    """
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    step = float(np.median(gaps)) if len(distinct) <= 0.9 * len(values) else 0.0
    margins = np.minimum(step, gaps) / 2
    gap_ends = np.nextafter(distinct[1:] - margins, -np.inf)
    below = np.nextafter(distinct[0] - step / 2, -np.inf)
    return np.hstack(
        [
            below,
            distinct[:-1] + margins,
            distinct[:-1] + gaps / 2,
            gap_ends,
            distinct[-1] + step / 2,
        ]
    )


def assess_column(values: Floats, bandwidth: str | None = None) -> dict[str, float]:
    """Return the column's violations, its curve's `peaks`, and whether it is `discrete`."""
    estimate = kdelib.kde(values, bandwidth=bandwidth, x=build_test_points(values))
    try:
        peak_count = len(estimate.modes) if estimate.h else 0
    except kdelib.KdelibError:  # too many to count
        peak_count = MANY_PEAKS
    return compute_violations(values, estimate) | {"peaks": peak_count, "discrete": not estimate.h}


def get_worst_violation(assessment: dict[str, float]) -> float:
    """Return the largest of the violations in `assessment`."""
    return max(assessment["cdf"], assessment["gap"], assessment["overshoot"])


def main() -> None:
    from scripts.bench.real_columns import is_held_out, load_real_columns

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", action="store_true", help="name the columns that auto fails on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", kdelib.KdelibWarning)
    columns = load_real_columns()
    print_header("tables", "columns", "estimator", "unfaithful", "ten or more peaks", "discrete")
    for title, held_out in (("used for tuning", False), ("held out", True)):
        names = [name for name in columns if is_held_out(name) == held_out]
        for bandwidth in (None, "sj"):
            assessments = [assess_column(columns[name], bandwidth) for name in names]
            flags = np.array(
                [
                    (get_worst_violation(row) > 1, row["peaks"] >= MANY_PEAKS, row["discrete"])
                    for row in assessments
                ]
            )
            shares = (f"{share:.1%}" for share in flags.mean(axis=0))
            print_row(title, f"{len(names):,}", bandwidth or "auto", *shares)
            if arguments.list and bandwidth is None:
                for index in np.flatnonzero(flags[:, :2].any(axis=1)):
                    print(names[index], assessments[index])


if __name__ == "__main__":
    main()
