"""`Sample`: sorted, weighted values with their order statistics and cached derived data."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, wraps
from typing import Any, Literal, TypeVar, TypeVarTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from kdelib.core.arrays import REAL_LINE, Floats, Indices, Interval
from kdelib.core.designs.design import Design, IndependentDesign
from kdelib.core.designs.identifiers import build_design_from_labels
from kdelib.core.samples.observations import (
    RowNumbers,
    convert_to_floats,
    filter_observations,
    sort_and_merge_ties,
    validate_weight_type,
)
from kdelib.core.summation.tree import MomentTree
from kdelib.errors import KdelibError, emit_warnings, prefix_errors
from kdelib.labels import factorize_values, group_indices_by_label

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


def cache_on_sample(
    function: Callable[["Sample", *Arguments], T],
) -> Callable[["Sample", *Arguments], T]:
    """Memoize `function(sample, *arguments)` on `sample`, for the sample's lifetime."""

    @wraps(function)
    def wrapper(sample: "Sample", *arguments: *Arguments) -> T:
        key = (function.__module__, function.__name__, *arguments)
        if key not in sample._cache:
            sample._cache[key] = function(sample, *arguments)
        return cast(T, sample._cache[key])

    return wrapper


class EmptySampleError(KdelibError):
    """Every row is missing or has weight 0."""

    def __init__(self, n_missing: int) -> None:
        super().__init__(n_missing)  # pickle rebuilds an exception from these arguments
        self.n_missing = n_missing

    def __str__(self) -> str:
        return (
            f"There are no values to smooth ({self.n_missing:,} missing). "
            "At least one row needs a number, and a weight above 0 if weighted."
        )


class Sample:
    """Values that are validated and sorted once, so that each estimate on them is cheap.

    Args:
        values: A 1-D sequence of numbers. NaN, None, NA and masked entries are dropped.
        weights: A weight for each value. Rows of weight 0 are dropped.
        weight_type: "frequency" or "sampling". Required with `weights`.
        cluster: Each value's independent unit, such as its subject.
        strata: Each value's stratum in a survey. Clusters are nested in strata.
        autocorrelated: Whether the values are a series or MCMC draws, in order.
        row_numbers: The row numbers for error messages; by default 1, 2, ...

    Attributes:
        n, n_missing: The number of valid rows, and of rows dropped as missing.
        n_effective: Kish's (Σw)² / Σw² with sampling weights, and otherwise `n`.
        total_weight: The sum of the weights as given, which compares the sizes of groups.
        values, weights: In ascending order, with ties merged into weights that sum to
            `n_effective`. `weights` is None if all are 1.

    >>> sample = Sample([3, 1, None, 3])
    >>> sample.n, sample.n_missing, sample.values, sample.weights
    (3, 1, array([1., 3.]), array([1., 2.]))
    """

    observed_range: Interval = REAL_LINE
    """Censoring hides how the probability beyond a finite end is distributed."""

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        weight_type: str | None = None,
        *,
        cluster: Iterable[Any] | Literal[False] | None = None,
        strata: Iterable[Any] | None = None,
        autocorrelated: bool = False,
        row_numbers: RowNumbers | None = None,
    ) -> None:
        self.weight_type = validate_weight_type(weights is not None, weight_type)
        self.name = str(getattr(values, "name", None) or "x")
        values = convert_to_floats(values, "values", row_numbers)
        if weights is not None:
            weights = convert_to_floats(weights, "weights", row_numbers)
        if row_numbers is None:
            row_numbers = range(1, len(values) + 1)
        is_frequency = self.weight_type == "frequency"
        observations = filter_observations(values, weights, is_frequency, row_numbers)
        if not len(observations.values):
            raise EmptySampleError(observations.n_missing)
        self._dependent_design: Design | None = build_design_from_labels(
            values, weights, self.weight_type, cluster, strata, autocorrelated, row_numbers
        )
        self.n_missing = observations.n_missing
        self.extreme_row_numbers = observations.extreme_row_numbers
        self.n = len(observations.values)
        self.n_effective = float(self.n)
        row_weights = observations.weights
        self.total_weight = float(self.n if row_weights is None else row_weights.sum())
        if row_weights is not None:
            if self.weight_type == "sampling":
                # Rescale so that the weights and their squares both sum to Kish's effective n.
                row_weights = row_weights / row_weights.max()
                row_weights *= row_weights.sum() / np.einsum("i,i", row_weights, row_weights)
            self.n_effective = float(row_weights.sum())
        if self.weight_type == "frequency":
            self.n = round(self.n_effective)
        self.values, self.weights, self._merged_squared_weights = sort_and_merge_ties(
            observations.values, row_weights, sum_squares=self.weight_type == "sampling"
        )

    @classmethod
    def by_group(
        cls,
        values: ArrayLike,
        groups: Iterable[Any],
        weights: ArrayLike | None = None,
        weight_type: str | None = None,
    ) -> dict[str, "Sample"]:
        """Return a sample for each group, keyed by label.

        Args:
            values, weights, weight_type: As for `Sample`.
            groups: Each value's group. Rows with a missing group get the label "(blank)".

        >>> Sample.by_group([1, 2, 5], ["a", "b", "a"])
        {'a': Sample(n=2, min=1.0, max=5.0), 'b': Sample(n=1, min=2.0, max=2.0)}
        """
        try:
            distinct_groups, group_indices = factorize_values(groups)
        except TypeError:
            raise KdelibError("The groups must be a 1-D sequence of names or numbers.") from None
        indices_by_label = group_indices_by_label(distinct_groups, group_indices)
        all_values = convert_to_floats(values, "values")
        all_weights = None if weights is None else convert_to_floats(weights, "weights")
        weight_count = len(all_values) if all_weights is None else len(all_weights)
        if not len(all_values) == len(group_indices) == weight_count:
            raise KdelibError("The values, groups and weights must be equally long.")
        samples = {}
        for label, indices in indices_by_label.items():
            group_weights = None if all_weights is None else all_weights[indices]
            with prefix_errors(f"group {label!r}"):
                try:
                    samples[label] = cls(
                        all_values[indices], group_weights, weight_type, row_numbers=indices + 1
                    )
                except EmptySampleError:
                    emit_warnings([f"group {label!r} has no values, and is left out"])
        return samples

    def __repr__(self) -> str:
        return f"Sample(n={self.n}, min={self.values[0]}, max={self.values[-1]})"

    @cached_property
    def design(self) -> Design:
        """The source of all variances. Derived samples keep a design of dependent rows as it is."""
        return self._dependent_design or IndependentDesign(
            self.values, self.weights, self.squared_weights, self.n, self.n_effective
        )

    def replace_design(self, design: Design) -> "Sample":
        """Return a copy whose variances come from `design`, which describes the same rows.

        >>> sample = Sample([1, 2, 4, 8], cluster=[1, 1, 2, 2])
        >>> Sample([1, 2, 4, 8]).replace_design(sample.design).design.unit_count
        2
        """
        copy = self._replace_arrays(self.values, self.weights, self._merged_squared_weights)
        copy._dependent_design = design
        return copy

    @cached_property
    def tree(self) -> MomentTree:
        """The moment tree on which kernel sums are evaluated."""
        return MomentTree(self.values, self.weights)

    @cached_property
    def variance_tree(self) -> MomentTree:
        """The moment tree for variances, in which each row has its squared weight."""
        return (
            self.tree
            if self.squared_weights is None
            else MomentTree(self.values, self.squared_weights)
        )

    @cached_property
    def squared_weights(self) -> Floats | None:
        """Each value's sum of squared row weights; None without sampling weights."""
        if self.weight_type != "sampling" or self.weights is None:
            return None
        if self._merged_squared_weights is None:
            return self.weights**2
        return self._merged_squared_weights

    @property
    def tie_counts(self) -> Floats | None:
        """The effective number of rows tied at each value; None if all are 1."""
        if self.weight_type != "sampling" or self.weights is None:
            return self.weights
        if self._merged_squared_weights is None:
            return None
        return self.weights**2 / np.maximum(self._merged_squared_weights, 1e-300)

    @cached_property
    def cumulative_weights(self) -> Floats:
        """The total weight before each value, then the grand total. Requires `weights`."""
        assert self.weights is not None
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        """Results derived from this sample, which many estimates reuse."""
        return {}

    def sum_weights_up_to(self, x: Floats) -> Floats:
        """Return the weight of the values at or below each `x`, out of `n_effective`.

        >>> Sample([1, 2, 2, 4]).sum_weights_up_to(np.array([0, 2]))
        array([0., 3.])
        """
        indices = np.searchsorted(self.values, x, "right")
        return indices.astype(float) if self.weights is None else self.cumulative_weights[indices]

    def sum_weights_by_bin(self, edges: ArrayLike) -> Floats:
        """Return the weight in each bin of `edges`. Bins are right-closed; the first is closed.

        >>> Sample([1, 2, 2, 4]).sum_weights_by_bin([1, 2, 5])
        array([3., 1.])
        """
        bin_edges = np.array(edges, float)
        bin_edges[0] = np.nextafter(bin_edges[0], -np.inf)
        return np.diff(self.sum_weights_up_to(bin_edges))

    def quantile(self, p: float) -> float:
        """Return R's default quantile: the mean value over ranks r to r + 1, r = p (n - 1).

        Args:
            p: A probability in [0, 1].

        >>> Sample([1, 2, 4]).quantile(0.75)
        3.0
        """
        rank = p * max(self.n_effective - 1, 0)
        if self.weights is None:
            lower, upper = self.values.take([int(rank), int(rank) + 1], mode="clip").tolist()
            return float(lower + (upper - lower) * (rank % 1))
        start, stop = self.cumulative_weights.searchsorted([rank, rank + 1], "right").tolist()
        if start == stop:  # both ranks are in one tie
            return float(self.values[start - 1])
        edges = np.minimum(
            np.maximum(self.cumulative_weights[start - 1 : stop + 1], rank), rank + 1
        )
        fractions = edges[1:] - edges[:-1]
        values = self.values[start - 1 : stop]
        return float(values[0] + ((values - values[0]) * fractions).sum() / fractions.sum())

    def get_trimmed_range(self, tail_fraction: float) -> tuple[float, float]:
        """Return the innermost values with at most `tail_fraction` of the weight beyond each.

        >>> Sample(range(10)).get_trimmed_range(0.2)
        (2.0, 7.0)
        """
        lower_rank = tail_fraction * self.n_effective
        upper_rank = (1 - tail_fraction) * self.n_effective
        if self.weights is None:
            lower_index = int(lower_rank)
            upper_index = math.ceil(upper_rank) - 1
        else:
            lower_index = int(self.cumulative_weights.searchsorted(lower_rank, "right")) - 1
            upper_index = int(self.cumulative_weights.searchsorted(upper_rank)) - 1
        return float(self.values[lower_index]), float(self.values[upper_index])

    def map_values(self, function: Callable[[Floats], Floats]) -> "Sample":
        """Return a cached sample with `function`, a method of a scale, applied to the values.

        >>> Sample([1, 4]).map_values(np.sqrt)
        Sample(n=2, min=1.0, max=2.0)
        """
        key = (function.__name__, getattr(function, "__self__", None))
        if key not in self._cache:
            values = function(self.values)
            weight_arrays = [self.weights, self._merged_squared_weights]
            if np.any(values[1:] < values[:-1]):
                order = np.argsort(values, kind="stable")
                values = values[order]
                weight_arrays = [None if array is None else array[order] for array in weight_arrays]
            self._cache[key] = self._replace_arrays(values, *weight_arrays)
        return cast(Sample, self._cache[key])

    def drop_values(self, indices: Indices) -> "Sample":
        """Return a sample without the entries of `values` at `indices`, and their tied rows.

        >>> Sample([0, 0, 1, 4]).drop_values(np.array([0]))
        Sample(n=2, min=1.0, max=4.0)
        """
        values = np.delete(self.values, indices)
        weights = np.ones(len(values)) if self.weights is None else np.delete(self.weights, indices)
        squared_weights = self._merged_squared_weights
        if squared_weights is not None:
            squared_weights = np.delete(squared_weights, indices)
        subset = self._replace_arrays(values, weights, squared_weights)
        subset.n_effective = float(weights.sum())
        subset.total_weight *= subset.n_effective / self.n_effective
        subset.n = round(self.n * subset.n_effective / self.n_effective)
        return subset

    def pool(self, others: Sequence["Sample"]) -> "Sample":
        """Return a sample of these rows and those of `others`, each with its present weight.

        >>> Sample([1, 2]).pool([Sample([2, 5])]).weights
        array([1., 2., 1.])
        """
        if not others:
            return self
        samples = [self, *others]
        all_values = np.concatenate([sample.values for sample in samples])
        values, indices = np.unique(all_values, return_inverse=True)

        def sum_by_value(columns: list[Floats | None]) -> Floats:
            filled_columns = [
                np.ones(len(sample.values)) if column is None else column
                for sample, column in zip(samples, columns, strict=True)
            ]
            return np.asarray(np.bincount(indices, np.concatenate(filled_columns)), float)

        weights = sum_by_value([sample.weights for sample in samples])
        squared_weights = None
        if self.weight_type == "sampling":
            squared_weights = sum_by_value([sample.squared_weights for sample in samples])
        pooled = self._replace_arrays(values, weights, squared_weights)
        pooled.n = sum(sample.n for sample in samples)
        pooled.total_weight = sum(sample.total_weight for sample in samples)
        pooled.n_effective = float(weights.sum())
        return pooled

    def unwrap_circle(self, period: float | None) -> "Sample":
        """Cut a circle of length `period` at the point that minimizes the values' variance.

        Values before the cut increase by `period`. The cut is equivariant under rotation.
        If `period` is None, return this sample.

        >>> Sample([10, 350]).unwrap_circle(360)
        Sample(n=2, min=350.0, max=370.0)
        """
        return self._cut_circle(period) if period else self

    @cache_on_sample
    def _cut_circle(self, period: float) -> "Sample":
        phases = self.values / period
        weights = np.ones(len(phases)) if self.weights is None else self.weights
        weights = weights / weights.sum()
        deviations = weights * (phases - np.einsum("i,i", weights, phases))
        weight_before = np.cumsum(weights) - weights
        deviation_before = np.cumsum(deviations) - deviations
        # The change in variance from adding 1 to the phases before each candidate cut.
        variance_changes = 2 * deviation_before + weight_before * (1 - weight_before)
        cut_index = int(np.argmin(variance_changes))
        values = np.concatenate([self.values[cut_index:], self.values[:cut_index] + period])
        weight_arrays = [
            None if array is None else np.roll(array, -cut_index)
            for array in (self.weights, self._merged_squared_weights)
        ]
        return self._replace_arrays(values, *weight_arrays)

    def _replace_arrays(
        self, values: Floats, weights: Floats | None, merged_squared_weights: Floats | None
    ) -> "Sample":
        """Return a copy with these sorted arrays and empty caches."""
        copy = object.__new__(Sample)
        copy.name = self.name
        copy.weight_type = self.weight_type
        copy.n = self.n
        copy.n_effective = self.n_effective
        copy.total_weight = self.total_weight
        copy.n_missing = self.n_missing
        copy.extreme_row_numbers = self.extreme_row_numbers
        copy._dependent_design = self._dependent_design
        copy.values = values
        copy.weights = weights
        copy._merged_squared_weights = merged_squared_weights
        return copy
