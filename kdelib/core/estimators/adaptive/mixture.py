"""Move a curve with well-separated peaks towards a mixture of normals, where that fits as well.

One peak gets nearly the accuracy of a normal fit from a wide bandwidth. Several cannot, since a
wide kernel would reach the next one. Lengths are in bins.
"""

import numpy as np

from kdelib.core.arrays import Floats, Indices, Interval

MAX_COMPONENT_COUNT = 8
DEPTH_RANGE = (0.15, 0.35)
"""Over this range of the relative depth of the valleys beside it, a normal's weight rises to 1."""
MIN_COMPONENT_ROWS = 8
"""With twice as many rows, a normal can have its full weight."""
DEFICIT_RANGE = (2, 4)
"""In log likelihood around its peak, against the curve: a normal's weight falls from 1 to 0."""
EM_ITERATION_COUNT = 6


def blend_with_mixture(fitted: Floats, weights: Floats, edge_weights: Interval) -> Floats:
    """Return `fitted`, the curve of the bins' `weights`, blended with a normal for each peak.

    Each normal's weight is continuous in the data. An outer one has none at a full edge.
    """
    is_rising = fitted[1:] > fitted[:-1]
    valleys = (is_rising[1:] > is_rising[:-1]).nonzero()[0] + 1
    if not len(valleys):
        return fitted
    # A stray value in a tail, or a ripple in a valley, is not a component.
    ranks = weights.cumsum()
    row_counts = ranks[valleys] - np.concatenate([[0], ranks[valleys[:-1]]])
    valleys = valleys[np.minimum(row_counts, ranks[-1] - ranks[valleys]) > MIN_COMPONENT_ROWS]
    if not 0 < len(valleys) < MAX_COMPONENT_COUNT:
        return fitted
    starts = np.append(0, valleys)
    peaks = np.maximum.reduceat(fitted, starts)
    depths = 1 - fitted[valleys] / np.minimum(peaks[1:], peaks[:-1])
    depths = np.minimum(np.append(depths, 1), np.append(1, depths))
    sizes = np.add.reduceat(weights, starts)
    blend_weights = np.interp(depths, DEPTH_RANGE, (0, 1))
    blend_weights[[0, -1]] *= 1 - np.array(edge_weights)
    blend_weights *= np.minimum(sizes / MIN_COMPONENT_ROWS - 1, 1)
    if not blend_weights.any():
        return fitted
    components = _fit_mixture(weights, starts)
    mixture = components.sum(axis=0)
    log_ratios = weights * np.log((fitted + 1e-9) / (mixture + 1e-9)) - fitted + mixture
    blend_weights *= np.interp(np.add.reduceat(log_ratios, starts), DEFICIT_RANGE, (1, 0))
    local_weights = np.einsum("k,kb", blend_weights, components) / mixture
    return np.asarray(fitted + local_weights * (mixture - fitted))


def _fit_mixture(weights: Floats, starts: Indices) -> Floats:
    """Fit normals by EM, from parts that begin at `starts`. Return shape (components, bins)."""
    x = np.arange(len(weights))
    components = 1.0 * (starts.searchsorted(x, "right") == np.arange(1, len(starts) + 1)[:, None])
    for _ in range(EM_ITERATION_COUNT):
        shares = components * (weights / components.sum(axis=0))
        totals = shares.sum(axis=1, keepdims=True)
        squares = np.square(x - (shares * x).sum(axis=1, keepdims=True) / totals)
        variances = np.maximum((shares * squares).sum(axis=1, keepdims=True) / totals, 1)
        components = np.exp(np.maximum(squares * (-0.5 / variances), -100))
        components *= totals / np.sqrt(variances)
    return np.asarray(components * (weights.sum() / components.sum()))
