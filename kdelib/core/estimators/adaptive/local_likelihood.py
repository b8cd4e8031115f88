"""Local likelihood estimates on a mesh, at a geometric sequence of bandwidths. Lengths are in bins.

Near each point the log density is modelled as a parabola (Loader 1996; Hjort and Jones 1996).
With Gaussian weights the fit has a closed form: the weighted data has the mean and variance of
a normal distribution, which is truncated if a bound is near. A level is one of the bandwidths.
"""

import math
from functools import cache, lru_cache

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.estimators.adaptive.mesh import Mesh
from kdelib.core.kernels import GAUSSIAN_PEAK, NORMAL_IQR
from kdelib.core.preprocessing.rounding import DequantizedSample

MIN_BANDWIDTH = 1.4
"""Sampled at the bins, a Gaussian of half this bandwidth still has its area to within 1e-4."""
FFT_TOLERANCE = 1e-13
PRIOR_WEIGHT = 1.0
"""Uniform data of this weight is added to each variance, so that one or two rows make no spike."""
MIN_VARIANCE = 0.02
"""In squared bandwidths."""
MIN_TRUNCATION_RATIO = 0.2
"""Below this sd / distance to the bound, truncation removes under 1e-6 of a normal distribution."""
MIN_BANDWIDTHS_BETWEEN_EDGES = 4
"""A wider kernel would reach both edges at once, so its fit is replaced by a constant."""
FLAT_LEVEL_VARIANCE_FACTOR = 25
"""The variance factor of the detail over a constant fit, which lacks entire parabolas."""
EDGE_VARIANCE_FACTOR = 25
EDGE_DECAY_LENGTH = 0.3
"""A detail's variance is larger by that factor at an edge, and decays over this many bandwidths."""


class MultiscaleFitter:
    """Fits `bin_count` bins at bandwidths √2 apart, from about one bin to half of them, × `adjust`.

    `truncated_ends` marks the ends beyond which there can be no data.
    """

    def __init__(
        self, bin_count: int, truncated_ends: tuple[bool, bool], is_periodic: bool, adjust: float
    ) -> None:
        self.bin_count = bin_count
        self.is_truncated = any(truncated_ends)
        step_count = int(2 * math.log2(bin_count / 2 / MIN_BANDWIDTH))
        bandwidths = adjust * bin_count / 2 * 2 ** (-0.5 * np.arange(step_count, -1, -1))
        self.h = np.clip(bandwidths, MIN_BANDWIDTH / 2, 2 * bin_count)[:, None]
        """Shape (levels, 1), increasing."""
        self._fft_size = bin_count if is_periodic else 2 * bin_count
        self._spectra = _compute_kernel_spectra(self._fft_size, self.h, is_periodic)
        self._window_spectra: dict[float, Floats] = {}
        has_lower_end, has_upper_end = truncated_ends
        centres = np.arange(bin_count) + 0.5
        self._end_distances = np.array([centres, bin_count - centres])[:, None] / self.h
        """Shape (2, levels, bins): the distance to each end, in bandwidths."""
        self._end_shares = (np.array([centres[::-1], centres]) / bin_count) ** 4
        decay = np.exp(-np.minimum(self._end_distances[:, :-1] / EDGE_DECAY_LENGTH, 30))
        self.end_effects = 1 + EDGE_VARIANCE_FACTOR * decay[list(truncated_ends)].sum(axis=0)
        """Shape (levels - 1, bins): a detail's variance over that far from a truncated end."""
        self.is_flat_level = self.h[:, 0] >= bin_count / MIN_BANDWIDTHS_BETWEEN_EDGES
        uniform = np.ones(self._fft_size)
        uniform[bin_count : 3 * bin_count // 2] = not has_upper_end
        uniform[3 * bin_count // 2 :] = not has_lower_end
        total, first_moment, second_moment = (
            self._compute_moments(uniform) if self.is_truncated else (1.0, 0.0, 1.0)
        )
        uniform_variance = second_moment / total - (first_moment / total) ** 2
        self._prior_sum_of_squares = PRIOR_WEIGHT * GAUSSIAN_PEAK * uniform_variance
        self._min_variance = np.maximum(MIN_VARIANCE, 0.25 / self.h**2)

    def _compute_moments(self, weights: Floats) -> Floats:
        """Return the sums of φ(u), u φ(u) and u² φ(u), with shape (3, levels, bins)."""
        spectrum = np.fft.rfft(weights, self._fft_size)
        return np.fft.irfft(self._spectra * spectrum, self._fft_size)[..., : self.bin_count]

    def fit(self, weights: Floats, edge_weights: tuple[float, float]) -> Floats:
        """Fit the bins' `weights`, and return the weight per bin, with shape (levels, bins).

        Away from a truncated end the fit is g v^(-1/2) exp(-μ²/2v), for the Gaussian estimate g
        and the mean μ and variance v of u. If both ends are truncated, the two one-sided fits are
        blended by their distance and by `edge_weights`.
        """
        total, first_moment, second_moment = self._compute_moments(weights)
        min_total = FFT_TOLERANCE * weights.sum()
        total = np.maximum(total, min_total)
        mean = first_moment / total
        sum_of_squares = np.maximum(second_moment - first_moment * mean, 0)
        variance = (sum_of_squares + self._prior_sum_of_squares) / (
            total + PRIOR_WEIGHT * GAUSSIAN_PEAK
        )
        sd = np.sqrt(np.maximum(variance, self._min_variance))
        if not self.is_truncated:
            factors = np.exp(np.maximum(-0.5 * np.square(mean / sd), -100)) / sd
        elif not min(edge_weights):
            factors = self._compute_truncated_factors(mean, sd, 0 if edge_weights[0] else 1)
        else:
            shares = self._end_shares * np.array(edge_weights)[:, None]
            lower, upper = (self._compute_truncated_factors(mean, sd, end) for end in (0, 1))
            factors = lower + shares[1] / (shares[0] + shares[1]) * (upper - lower)
        return np.asarray((total - min_total) * factors / self.h)

    def _compute_truncated_factors(self, mean: Floats, sd: Floats, end: int) -> Floats:
        """Return the fit over the Gaussian estimate, for a normal truncated at `end` (0 or 1)."""
        end_distances = self._end_distances[end]
        mean_distances = np.maximum(end_distances + (-mean if end else mean), 0.5 / self.h)
        ratios = sd / mean_distances
        is_truncated = ratios > MIN_TRUNCATION_RATIO
        table = _tabulate_truncated_normals()
        ratios = ratios[is_truncated]
        cutoff, mean_excess, log_mass = (np.interp(ratios, table[0], row) for row in table[1:])
        exponent = -0.5 * np.square(mean / sd)
        truncated_sd = mean_distances[is_truncated] / mean_excess
        z = cutoff + end_distances[is_truncated] / truncated_sd
        exponent[is_truncated] = np.log(sd[is_truncated] / truncated_sd) - 0.5 * z**2 - log_mass
        return np.asarray(np.exp(np.maximum(exponent, -100)) / sd)

    def smooth(self, values: Floats, sd: float) -> Floats:
        """Smooth `values` along the last axis, with `sd` in bins. Beyond the mesh they are 0."""
        return _convolve(values, _compute_gaussian_spectra(self._fft_size, sd), self._fft_size)

    def smooth_levels(self, values: Floats, sd: float) -> Floats:
        """Smooth each row of `values`, finest level first, with `sd` in that level's bandwidths.

        A short FFT suffices, since a window that wraps around spans much of the mesh anyway.
        """
        fft_size = min(self._fft_size, 5 * self.bin_count // 4)
        if sd not in self._window_spectra:
            self._window_spectra[sd] = _compute_gaussian_spectra(fft_size, sd * self.h[:-1])
        return _convolve(values, self._window_spectra[sd], fft_size)


get_cached_fitter = lru_cache(maxsize=32)(MultiscaleFitter)
"""A fitter depends on no data, so groups and repeated calls share it."""


class MultiscaleFit:
    """The fits of `group` on `mesh` at every level, with each bandwidth multiplied by `adjust`.

    Attributes:
        histogram: As `Mesh.compute_histogram` returns it.
        fits: Shape (levels, bins): the weight per bin. Each level has the group's total.
        flatness: From 0 if either end has a tail, to 1 if both have an edge.
        steps: The width of the rounding intervals at each bin, in bins.
        sd, spread: The standard deviation, and a robust one, in bins.
    """

    def __init__(self, group: DequantizedSample, mesh: Mesh, adjust: float = 1) -> None:
        self.group = group
        self.mesh = mesh
        is_periodic = bool(mesh.scale.period)
        truncated_ends = mesh.edge_weights[0] > 0, mesh.edge_weights[1] > 0
        padded_count = mesh.bin_count + sum(mesh.padding)
        self.fitter = get_cached_fitter(padded_count, truncated_ends, is_periodic, adjust)
        self.histogram = mesh.compute_histogram(group)
        self.steps = mesh.compute_local_steps(group)
        self.sd, normal_spread = estimate_spreads(self.histogram[0], is_periodic)
        self.spread = min(self.sd, normal_spread)
        self.flatness = min(mesh.edge_weights)
        self._bins = slice(mesh.padding[0], mesh.padding[0] + mesh.bin_count)
        weights = np.concatenate([np.zeros(mesh.padding[0]), self.histogram[0]])
        fits = self.fitter.fit(weights, mesh.edge_weights)[:, self._bins]
        self.fits: Floats = fits * (group.n / fits.sum(axis=1, keepdims=True))
        if self.flatness:
            is_flat = self.fitter.is_flat_level
            self.fits[is_flat] += self.flatness * (group.n / mesh.bin_count - self.fits[is_flat])

    def compute_end_effects(self) -> Floats | float:
        """Return each detail's variance over that of one far from the ends."""
        if not self.fitter.is_truncated:
            return 1.0
        flat_factors = FLAT_LEVEL_VARIANCE_FACTOR ** (self.flatness * self.fitter.is_flat_level)
        return np.asarray(self.fitter.end_effects[:, self._bins] * flat_factors[1:, None])


def estimate_spreads(weights: Floats, is_periodic: bool) -> tuple[float, float]:
    """Return the sd and the IQR / 1.34 of the bins' `weights`, in bins, but at least 1."""
    centres = np.arange(len(weights))
    if is_periodic:  # cut the circle opposite the mean direction
        direction = np.angle((weights * np.exp(2j * np.pi * centres / len(weights))).sum())
        weights = np.roll(weights, round((0.5 - direction / (2 * np.pi)) * len(weights)))
    ranks = weights.cumsum()
    n = ranks[-1]
    sd = math.sqrt((weights * np.square(centres - (weights * centres).sum() / n)).sum() / n)
    lower, upper = np.interp([n / 4, 3 * n / 4], ranks, centres).tolist()
    return max(sd, 1), max((upper - lower) / NORMAL_IQR, 1)


def _compute_gaussian_spectra(fft_size: int, sd: Floats | float) -> Floats:
    angles = np.minimum(2 * math.pi * np.fft.rfftfreq(fft_size) * sd, 10)
    return np.asarray(np.exp(-0.5 * angles**2))


def _convolve(values: Floats, spectra: np.ndarray, fft_size: int) -> Floats:
    product = np.fft.rfft(values, fft_size) * spectra
    return np.fft.irfft(product, fft_size)[..., : values.shape[-1]]


def _compute_kernel_spectra(fft_size: int, h: Floats, is_periodic: bool) -> np.ndarray:
    """Return the Fourier transforms of φ(u), u φ(u) and u² φ(u) at each bandwidth."""
    if is_periodic:  # the analytic transform wraps the Gaussian around any number of times
        angle = 2 * math.pi * np.fft.rfftfreq(fft_size) * h
        spectrum = h * np.exp(-0.5 * angle**2)
        return np.array([spectrum, 1j * angle * spectrum, (1 - angle**2) * spectrum])
    u = -np.fft.fftfreq(fft_size, 1 / fft_size) / h
    gaussian = GAUSSIAN_PEAK * np.exp(-0.5 * np.minimum(u * u, 200))
    return np.fft.rfft([gaussian, u * gaussian, u * u * gaussian])


@cache
def _tabulate_truncated_normals() -> tuple[Floats, Floats, Floats, Floats]:
    """Tabulate standard normals truncated below a cutoff, by sd / mean excess over the cutoff.

    Return that ratio, the cutoff, the mean excess and the log of the remaining mass.
    """
    cutoff = np.sinh(np.linspace(-2.4, 4.1, 2000))  # from -5.5, untruncated, to 30, an exponential
    mass = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in cutoff.tolist()])
    mean = GAUSSIAN_PEAK * np.exp(-0.5 * cutoff**2) / mass
    mean_excess = mean - cutoff
    return np.sqrt(1 + cutoff * mean - mean**2) / mean_excess, cutoff, mean_excess, np.log(mass)
