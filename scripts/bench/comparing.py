"""`compare` against R's `sm.density.compare`."""

from functools import partial
from pathlib import Path

import numpy as np

from kdelib import Sample
from kdelib.core.arrays import Floats
from kdelib.core.scales import Scale
from scripts.bench.measure import (
    draw_sample,
    format_duration,
    format_ratio,
    print_header,
    print_row,
    run_r,
    time_call,
)
from scripts.comparison_study import compare_samples

SM_PROGRAM = """suppressMessages(library(sm)); x <- scan(commandArgs(TRUE), quiet = TRUE)
g <- rep(1:2, each = length(x) / 2)
run <- function() capture.output(sm.density.compare(x, g, model = "equal", display = "none"))
cat(median(replicate(5, system.time(run())[["elapsed"]])))"""


def time_comparisons(directory: Path) -> None:
    """Time raw values to the band, the overlap and the test. sm makes its 100 permutations."""
    print_header("two groups", "kdelib", "sm.density.compare", "peer ÷ kdelib")
    cases = [(shape, 5000) for shape in ("normal", "skewed", "Cauchy", "rounded")]
    for shape, n in [("normal", 100), *cases, ("normal", 5_000_000)]:
        values = draw_sample(shape, 2 * n)[0]
        kdelib_time = time_call(partial(_compare_halves, values), 3 if n > 5000 else 21)
        peer_cells = ["not run", ""]
        if n <= 5000:
            for peer_time in run_r(
                SM_PROGRAM, directory / "values.txt", partial(np.savetxt, X=values)
            ):
                peer_cells = [format_duration(peer_time), format_ratio(peer_time, kdelib_time)]
        print_row(f"{n:,} each, {shape}", format_duration(kdelib_time), *peer_cells)


def _compare_halves(values: Floats) -> None:
    first, second = map(Sample, np.split(values, 2))
    compare_samples(first, second, Scale())
