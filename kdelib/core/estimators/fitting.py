"""Fit the estimator that an `EstimatorSpec` names to each group."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from kdelib.core.bandwidths.selectors import SELECTORS, BandwidthSelection, run_selector
from kdelib.core.estimators.adaptive.density import AdaptiveDensity
from kdelib.core.estimators.adaptive.fitting import fit_adaptive_densities
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.estimators.fixed_bandwidth import FixedBandwidthKDE
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.kernels import GAUSSIAN, Kernel, get_kernel
from kdelib.core.preprocessing.natural_bounds import find_candidate_bounds, has_mass_near_bound
from kdelib.core.preprocessing.point_masses import (
    PointMassSplit,
    has_spread,
    preprocess_samples,
    split_sample,
)
from kdelib.core.preprocessing.rounding import dequantize_sample, find_full_step_bounds, is_heaped
from kdelib.core.preprocessing.tails import intersect_windows, restrict_sample
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale
from kdelib.core.validation import validate_positive_number
from kdelib.errors import SelectorError
from kdelib.iterables import group_by
from kdelib.notes import (
    AutoChoice,
    BoundsDetected,
    HeapsSmoothed,
    MassBeyondBound,
    Note,
    PeaksBlended,
    PointMassesSeparated,
    ReflectionDoublesRows,
    RoundingSmoothed,
    TransformSelected,
    ValuesNotSmoothed,
)

LEAKAGE_NOTE_THRESHOLD = 0.01
"""More mass than this beyond a natural bound gets a note."""


def fit_groups(
    samples: Sequence[Sample],
    spec: EstimatorSpec,
    scale: Scale,
    point_masses: Sequence[float] | None = None,
    discrete: bool | None = None,
) -> list[MixedDistribution | SelectorError]:
    """Fit `spec` to each of `samples` on `scale`. A sample that cannot be fitted gets its error.

    `point_masses` lists the values that are not smoothed, and `discrete` means all of them.
    `auto` decides whichever is None.
    """
    validate_positive_number("adjust", spec.adjust)
    detected_scale, splits = preprocess_samples(
        samples, scale, point_masses, discrete, detect=spec.is_auto
    )
    if spec.shared:
        window = intersect_windows(split.tails.window for split in splits)
        splits = [
            split.restrict_to(window, sample) for split, sample in zip(splits, samples, strict=True)
        ]
    if not any(split.continuous_sample for split in splits):
        return [
            _add_tails(_build_discrete_fit(sample, split, detected_scale), split)
            for sample, split in zip(samples, splits, strict=True)
        ]
    candidate_bounds = [] if spec.is_auto else list(find_candidate_bounds(samples, scale))
    fits: dict[int, MixedDistribution | SelectorError] = {}
    # Censoring ends each curve in its own window. Without it, all groups are one batch.
    for indices in group_by(range(len(splits)), lambda index: splits[index].tails.window).values():
        tails = splits[indices[0]].tails
        batch_fits = _fit_splits(
            [splits[index] for index in indices],
            spec,
            (tails.restrict_scale(scale), tails.restrict_scale(detected_scale)),
            [bound for bound in candidate_bounds if tails.window[0] < bound < tails.window[1]],
        )
        fits.update(zip(indices, batch_fits, strict=True))
    return [_add_tails(fits[index], split) for index, split in enumerate(splits)]


def _build_discrete_fit(sample: Sample, split: PointMassSplit, scale: Scale) -> MixedDistribution:
    return MixedDistribution(
        split.tails.restrict_scale(scale),
        None,
        None,
        split.point_masses,
        choices=(ValuesNotSmoothed(),),
        n_effective=sample.n_effective,
    )


def _add_tails(
    fit: MixedDistribution | SelectorError, split: PointMassSplit
) -> MixedDistribution | SelectorError:
    if not (split.continuous_sample or split.point_masses):
        return SelectorError(
            "too few values are uncensored for a curve",
            "Merge the group with another, or leave it out",
        )
    return fit if isinstance(fit, SelectorError) else replace(fit, tails=split.tails)


def _fit_splits(
    splits: list[PointMassSplit],
    spec: EstimatorSpec,
    scales: tuple[Scale, Scale],
    candidate_bounds: list[float],
) -> list[MixedDistribution | SelectorError]:
    """Fit `splits`. `scales` are the requested and the detected one."""
    scale, detected_scale = scales
    continuous_samples = [split.continuous_sample for split in splits if split.continuous_sample]
    if not continuous_samples:
        continuous_fits = []
    elif spec.is_auto:
        bound_choices = _build_bound_choices(detected_scale, scale, splits)
        continuous_fits = _fit_adaptive(continuous_samples, spec, detected_scale, bound_choices)
    else:
        continuous_fits = _fit_fixed_bandwidth(continuous_samples, spec, scale, candidate_bounds)
    empty_fit = MixedDistribution(detected_scale, None, None)
    return [
        _add_point_masses(continuous_fits.pop(0) if split.continuous_sample else empty_fit, split)
        for split in splits
    ]


def replace_sample(fit: MixedDistribution, sample: Sample | None) -> MixedDistribution:
    """Return `fit` with the `sample` that it was fitted to, or with no rows if that is None.

    A fit without rows can be saved compactly, but not evaluated.
    """
    if sample := restrict_sample(sample, fit.tails.window):
        sample = split_sample(
            fit.scale.wrap_sample(sample), list(fit.point_masses)
        ).continuous_sample
    density = fit.continuous_density
    if isinstance(density, FixedBandwidthKDE):
        density = replace(
            density, sample=cast(Sample, sample and fit.scale.transform_sample(sample))
        )
    return replace(fit, continuous_sample=sample, continuous_density=density)


def _add_point_masses(
    fit: MixedDistribution | SelectorError, split: PointMassSplit
) -> MixedDistribution | SelectorError:
    if isinstance(fit, SelectorError) or not split.point_masses:
        return fit
    notes = (PointMassesSeparated(tuple(split.point_masses.items())), *fit.notes)
    return replace(fit, point_masses=split.point_masses, notes=notes)


def _fit_adaptive(
    samples: list[Sample], spec: EstimatorSpec, scale: Scale, bound_choices: list[AutoChoice]
) -> list[MixedDistribution | SelectorError]:
    usable = [sample for sample in samples if has_spread(sample)]
    densities = fit_adaptive_densities(usable, scale, spec.adjust, spec.shared) if usable else []
    fits: list[MixedDistribution | SelectorError] = []
    for sample in samples:
        if sample not in usable:
            cause = f"auto has no spread to smooth (every value is {sample.values[0]:g})"
            remedy = "List that value in point_masses, or give the bandwidth as a number"
            fits.append(SelectorError(cause, remedy))
            continue
        density = densities.pop(0)
        choices = (*bound_choices, *_build_adaptive_choices(sample, density))
        citations: tuple[str, ...] = ("loader1996", "hjort1996")
        if density.mesh.transform_name != "linear":
            citations += ("wand1991",)
        fits.append(MixedDistribution(scale, sample, density, choices=choices, citations=citations))
    return fits


def _build_bound_choices(
    detected_scale: Scale, requested_scale: Scale, splits: list[PointMassSplit]
) -> list[AutoChoice]:
    mass_locations = [value for split in splits for value in split.point_masses]
    endpoints = [*detected_scale.bounds, *mass_locations]
    bounds = min(endpoints), max(endpoints)
    if bounds == requested_scale.bounds:
        return []
    lower, upper = (
        None if bound == requested_bound else bound
        for bound, requested_bound in zip(bounds, requested_scale.bounds, strict=True)
    )
    return [BoundsDetected(lower, upper)]


def _build_adaptive_choices(sample: Sample, density: AdaptiveDensity) -> Iterator[AutoChoice]:
    dequantized = dequantize_sample(sample, density.scale)
    if density.mesh.transform_name != "linear":
        yield TransformSelected(density.mesh.transform_name)
    if density.is_blended:
        yield PeaksBlended()
    if is_heaped(dequantized.sample):
        yield HeapsSmoothed()
    elif dequantized.is_coarse:
        yield RoundingSmoothed(dequantized.step)


def _fit_fixed_bandwidth(
    samples: list[Sample], spec: EstimatorSpec, scale: Scale, candidate_bounds: list[float]
) -> list[MixedDistribution | SelectorError]:
    kernel = get_kernel(spec.kernel)
    bandwidths = [_resolve_bandwidth(sample, spec.bandwidth, kernel, scale) for sample in samples]
    selected_h = [
        bandwidth.h for bandwidth in bandwidths if isinstance(bandwidth, BandwidthSelection)
    ]
    if spec.shared and selected_h and isinstance(spec.bandwidth, str):
        # A group on which the selector fails can still be smoothed at the others' h.
        shared_h = statistics.geometric_mean(selected_h)
        bandwidths = [
            BandwidthSelection(
                shared_h, bandwidth.notes if isinstance(bandwidth, BandwidthSelection) else ()
            )
            for bandwidth in bandwidths
        ]
    citations: tuple[str, ...] = ()
    if selector := SELECTORS.get(str(spec.bandwidth).strip().lower()):
        citations = (selector.citation_key,)
        if kernel is not GAUSSIAN:
            citations += ("marron1988",)
    fits: list[MixedDistribution | SelectorError] = []
    for sample, bandwidth in zip(samples, bandwidths, strict=True):
        if isinstance(bandwidth, SelectorError):
            fits.append(bandwidth)
            continue
        h = validate_positive_number("bandwidth", bandwidth.h * spec.adjust)
        kde = FixedBandwidthKDE(scale.transform_sample(sample), kernel, h, scale)
        notes = (
            *bandwidth.notes,
            *_build_leakage_notes(kde, candidate_bounds),
            *_build_reflection_notes(sample, scale),
        )
        fits.append(MixedDistribution(scale, sample, kde, notes=notes, citations=citations))
    return fits


def _resolve_bandwidth(
    sample: Sample, bandwidth: float | str, kernel: Kernel, scale: Scale
) -> BandwidthSelection | SelectorError:
    if not isinstance(bandwidth, str):
        return BandwidthSelection(validate_positive_number("bandwidth", bandwidth), ())
    try:
        return run_selector(
            scale.transform_sample(sample), bandwidth, kernel, scale.period, scale.to_x
        )
    except SelectorError as error:
        return error


def _build_leakage_notes(kde: FixedBandwidthKDE, candidate_bounds: list[float]) -> Iterator[Note]:
    sample = kde.sample
    for bound in candidate_bounds:
        # A value leaks at most half its mass, so with little weight nearby no sum is needed.
        neighbourhood = np.array([bound - kde.plot_radius, bound + kde.plot_radius])
        nearby_weight = np.ptp(sample.sum_weights_up_to(neighbourhood))
        may_leak = nearby_weight > 2 * LEAKAGE_NOTE_THRESHOLD * sample.n_effective
        if may_leak and (bound == 0 or has_mass_near_bound(sample, bound)):
            cdf = float(kde.compute_cdf(np.array([bound]))[0])
            leakage = cdf if bound == 0 else 1 - cdf
            if leakage > LEAKAGE_NOTE_THRESHOLD:
                yield MassBeyondBound(leakage, "below" if bound == 0 else "above", bound)


def _build_reflection_notes(sample: Sample, scale: Scale) -> Iterator[Note]:
    if bounds := find_full_step_bounds(sample, scale):
        yield ReflectionDoublesRows(tuple(bounds))
