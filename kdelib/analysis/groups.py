"""Splits an analysis's rows into one sample per group, and orders the groups."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kdelib.analysis.censoring import (
    apply_censoring,
    build_censoring_notes,
    validate_censored_scale,
)
from kdelib.analysis.designs import UnitSummary, apply_design, has_column_groups
from kdelib.config.data import Condition, DataConfig, GroupStyle
from kdelib.config.settings import Settings
from kdelib.core.arrays import Floats, Indices
from kdelib.core.inference.statistics import SampleStatistics
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import EmptySampleError, Sample
from kdelib.core.scales import Scale, estimate_cofactor
from kdelib.dates import compute_period_offsets
from kdelib.errors import KdelibError, Limit, quote_value, suggest_names
from kdelib.io.columns import CategoricalColumn, Columns, Rows
from kdelib.io.parsing.chunks import RowNumbers, ValueType
from kdelib.io.parsing.numbers import parse_float_literal
from kdelib.iterables import group_by
from kdelib.labels import BLANK_LABEL, group_indices_by_key, normalize_label, sort_labels
from kdelib.notes import Note, SeriesTooShort, SimilarLevels, SingleUnit, WideRange


class GroupKey(NamedTuple):
    """A level of `data.group` and one of `data.by`, as in the source. None if the key is unset."""

    group: str | None = None
    by: str | None = None


class SampleSize(NamedTuple):
    """A group's row count, effective sample size and number of missing values."""

    n: int
    n_effective: float
    n_missing: int


@dataclass(frozen=True)
class Grouping:
    """A categorical column that the rows are split by."""

    column: str
    label: str
    """The column's label in the source, or else its name."""
    selected_levels: list[str]
    """The levels in the selected rows, in the order of tables and figures."""
    levels: list[str]
    """All levels, in an order independent of filters and medians. It determines the colours."""
    has_all_levels: bool = True
    """False if the column exceeds the group limit. `levels` then has only the selected levels."""


@dataclass(frozen=True)
class Groups:
    """An analysis's samples, with their scale, order and sizes."""

    scale: Scale
    label: str
    """The variable's label, used if `data.label` is unset."""
    sizes: dict[GroupKey, SampleSize]
    """Every group, ordered by `by` and then by `group`."""
    samples: dict[GroupKey, Sample]
    """The non-empty groups. Dates and times are numbers in the scale's unit."""
    units: UnitSummary
    group: Grouping | None = None
    by: Grouping | None = None
    n_unselected: int = 0
    notes: list[Note] = field(default_factory=list)
    """Notes on the whole table, such as an excluded row of totals."""
    rows: dict[GroupKey, Rows] = field(default_factory=dict)
    """The rows of each sample, which has sorted and merged them. Empty unless a role needs them."""
    public_where: dict[str, Condition] = field(default_factory=dict)
    """`data.where` as results may state it: without the values that could name a person."""
    header: list[str] = field(default_factory=list)
    """The names of all columns of the source."""

    @property
    def groupings(self) -> list[Grouping]:
        """Those of `group` and `by` that are set."""
        return [grouping for grouping in (self.group, self.by) if grouping]

    @property
    def is_censored(self) -> bool:
        """Whether any row is censored. Every sample is then a `CensoredSample`."""
        return any(isinstance(sample, CensoredSample) for sample in self.samples.values())


def split_into_groups(columns: Columns, settings: Settings) -> Groups:
    """Build one sample for each combination of `data.group` and `data.by` in `columns`.

    Raise KdelibError, with the source location, if a row is invalid or every group is empty.
    """
    data = settings.data
    scale = _build_scale(columns, data)
    if columns.sides is not None:
        validate_censored_scale(scale)
    values = wrap_periodic_values(columns, scale)
    sizes = {}
    samples = {}
    rows = {}
    needs_rows = bool(columns.categories) or data.has_design or has_column_groups(columns)
    indices_by_key = _split_row_indices(columns)
    try:
        for key, row_indices in indices_by_key.items():
            try:
                sample = _build_sample(values, columns.weights, row_indices, scale, data)
            except EmptySampleError as error:
                sizes[key] = SampleSize(0, 0.0, error.n_missing)
            else:
                samples[key] = sample
                if needs_rows:
                    rows[key] = columns.take_rows(row_indices)._replace(values=values[row_indices])
                sizes[key] = SampleSize(sample.n, sample.n_effective, sample.n_missing)
    except KdelibError:
        _raise_with_location(values, columns, scale, data)
        raise
    if not samples:
        location = "".join(
            origin.table.format_location(origin.column) for origin in columns.origins[:1]
        )
        missing_count = sum(size.n_missing for size in sizes.values())
        raise KdelibError(f"{location}{EmptySampleError(missing_count)}")
    samples, units = apply_design(samples, rows, indices_by_key, columns, data)
    samples = {
        key: apply_censoring(sample, columns, indices_by_key[key])
        for key, sample in samples.items()
    }

    group = _build_grouping("group", {key.group for key in sizes}, values, columns, settings)
    by = _build_grouping("by", {key.by for key in sizes}, values, columns, settings)
    ordered_keys = [
        key
        for by_level in (by.selected_levels if by else [None])
        for group_level in (group.selected_levels if group else [None])
        if (key := GroupKey(group_level, by_level)) in sizes
    ]
    notes = list(columns.notes)
    for grouping in filter(None, (group, by)):
        notes += _build_similar_level_notes(grouping)
    notes += _build_wide_range_notes(list(samples.values()), scale)
    samples = {key: samples[key] for key in ordered_keys if key in samples}
    notes += _build_design_notes(samples, units)
    notes += build_censoring_notes(samples)
    return Groups(
        scale.fit_to_samples(samples.values()),
        columns.label,
        {key: sizes[key] for key in ordered_keys},
        samples,
        units,
        group,
        by,
        columns.n_unselected,
        notes,
        {key: rows[key] for key in ordered_keys if key in rows},
        columns.public_where,
        header=columns.header,
    )


def _build_scale(columns: Columns, data: DataConfig) -> Scale:
    is_date = columns.value_type is ValueType.DATE
    if is_date and data.transform not in (None, "linear"):
        raise KdelibError(f"data.transform: dates have no {data.transform}. Remove it.")
    if is_date and isinstance(data.period, float):
        raise KdelibError("data.period: for dates, give day, week or year.")
    if columns.value_type is ValueType.TIME and data.period in ("week", "year"):
        raise KdelibError("data.period: these times have no date. Give day.")
    if is_date and data.period == "day" and np.fmax.reduce(columns.values % 1) == 0:
        raise KdelibError("data.period: these dates have no time of day. Give week or year.")
    return Scale.from_options(data.bounds, data.transform, data.period, is_date, data.cofactor)


def wrap_periodic_values(columns: Columns, scale: Scale) -> Floats:
    """Reduce the values to one period, if there is one, so that equal angles compare equal."""
    if not scale.period:
        return columns.values
    if columns.value_type is ValueType.DATE and scale.calendar:
        values = compute_period_offsets(columns.values, scale.calendar)
    else:
        values = columns.values.copy()
    lower, upper = scale.bounds
    is_outside = ((values < lower) | (values >= upper)) & np.isfinite(values)
    # In floating point 370.1 - 360 != 10.1, so the result is rounded to 12 significant digits.
    decimals = 11 - math.floor(math.log10(scale.period))
    values[is_outside] = scale.wrap(scale.wrap(values[is_outside]).round(decimals))
    return values


def _split_row_indices(columns: Columns) -> Mapping[GroupKey, Indices | slice]:
    """Return each group's row indices. The codes of `group` and `by` are combined into one."""
    codes = None
    keys = [GroupKey()]
    for role, categories in columns.groupings.items():
        role_codes, names = categories.compact_codes()
        dtype = np.min_scalar_type(len(keys) * len(names))
        codes = role_codes if codes is None else codes.astype(dtype) * len(names) + role_codes
        keys = [key._replace(**{role: name}) for key in keys for name in names]
    if codes is None:
        return {GroupKey(): slice(None)}
    indices_by_key = group_indices_by_key(codes, keys)
    remedy = "Each pair of a group and a by counts. Use fewer of either."
    Limit.GROUPS.enforce(len(indices_by_key), remedy)
    return indices_by_key


def _build_sample(
    values: Floats,
    weights: Floats | None,
    row_indices: Indices | slice,
    scale: Scale,
    data: DataConfig,
    row_numbers: RowNumbers | None = None,
) -> Sample:
    group_weights = None if weights is None else weights[row_indices]
    sample = Sample(values[row_indices], group_weights, data.weight_type, row_numbers=row_numbers)
    scale.validate_sample(sample, data.point_masses)
    return sample


def _raise_with_location(values: Floats, columns: Columns, scale: Scale, data: DataConfig) -> None:
    """Validate the values again in source order, to raise the error with its file and row."""
    for origin, row_slice in columns.iter_segments():
        try:
            _build_sample(values, columns.weights, row_slice, scale, data, origin.row_numbers)
        except EmptySampleError:
            continue
        except KdelibError as error:
            raise KdelibError(f"{origin.table.format_location(origin.column)}{error}") from None


def _build_grouping(
    role: str,
    present_levels: set[str | None],
    values: Floats,
    columns: Columns,
    settings: Settings,
) -> Grouping | None:
    categories = columns.groupings.get(role)
    if not categories:
        return None
    order = settings.groups.get(categories.column, GroupStyle()).order
    has_all_levels = len(categories.names) <= Limit.GROUPS.maximum
    names = [name for name in categories.names if has_all_levels or name in present_levels]
    levels = _sort_levels(categories, names, order)
    selected_levels = [level for level in levels if level in present_levels]
    if order == "median":
        medians = _compute_medians(categories, values, columns, settings.data.weight_type)
        selected_levels.sort(key=medians.__getitem__)
    return Grouping(categories.column, categories.label, selected_levels, levels, has_all_levels)


def _sort_levels(
    categories: CategoricalColumn, names: list[str], order: str | list[str] | None
) -> list[str]:
    """Sort `names` and the declared levels by `order`; by default, in declared or natural order."""
    levels = list(
        dict.fromkeys([*categories.declared_order, *sort_labels(names, categories.is_contiguous)])
    )
    if order == "name":
        levels.sort(key=_build_alphanumeric_key)
    elif order == "file":
        levels = list(dict.fromkeys([*names, *levels]))
    levels.sort(key=lambda level: level == BLANK_LABEL)
    listed_levels = [level for level in order if level in levels] if isinstance(order, list) else []
    return list(dict.fromkeys([*listed_levels, *levels]))


def _build_alphanumeric_key(name: str) -> list[tuple[str, float]]:
    """Return a case-insensitive sort key that puts 9 before 10."""
    if (number := parse_float_literal(name)) is not None:
        return [("", number)]
    tokens = re.findall(r"(\D*)(\d*)", name.casefold())
    return [(letters, float(digits or -1)) for letters, digits in tokens]


def _compute_medians(
    categories: CategoricalColumn, values: Floats, columns: Columns, weight_type: str | None
) -> dict[str, float]:
    """Return each level's median over all panels. An empty level gets inf, to sort last."""
    codes, names = categories.compact_codes()
    medians = dict.fromkeys(names, math.inf)
    for name, row_indices in group_indices_by_key(codes, names).items():
        with suppress(EmptySampleError):
            weights = None if columns.weights is None else columns.weights[row_indices]
            sample = Sample(values[row_indices], weights, weight_type)
            sample = apply_censoring(sample, columns, row_indices)
            medians[name] = SampleStatistics(sample, 0.95).compute_quantile(0.5)
    return medians


def _build_wide_range_notes(samples: list[Sample], scale: Scale) -> Iterator[Note]:
    """Yield a note if a linear axis would compress most values against 0."""
    if scale.calendar or not scale.is_linear:
        return
    deciles = np.array([sample.get_trimmed_range(0.1) for sample in samples])
    is_positive = min(sample.values[0] for sample in samples) > 0
    is_proportion = is_positive and max(sample.values[-1] for sample in samples) < 1
    if is_proportion and deciles.min() < 0.02 and deciles.max() > 0.98:
        log_odds = np.log10(deciles / (1 - deciles))
        yield WideRange(math.floor(np.ptp(log_odds)), "logit")
    elif is_positive and deciles.max() >= 1000 * deciles.min():
        orders = math.floor(math.log10(deciles.max()) - math.log10(deciles.min()))
        yield WideRange(orders)
    elif min(sample.values[0] for sample in samples) < 0:
        ratio = np.abs(deciles).max() / estimate_cofactor(samples)
        if ratio >= 100:
            yield WideRange(math.floor(math.log10(ratio)), "asinh")


def _build_design_notes(samples: Mapping[GroupKey, Sample], units: UnitSummary) -> Iterator[Note]:
    """Yield notes on the samples whose design gives no variance, or an unreliable one."""
    designs = {key: sample.design for key, sample in samples.items()}
    if keys := [key for key in designs if not designs[key].design_effect_degrees_of_freedom]:
        yield SingleUnit(tuple(keys))
    if units.has_short_series:
        yield SeriesTooShort()


def _build_similar_level_notes(grouping: Grouping) -> Iterator[Note]:
    """Yield a note for each set of levels that are equal after normalisation."""
    for levels in group_by(grouping.selected_levels, normalize_label).values():
        if len(levels) > 1:
            yield SimilarLevels(tuple(levels))


def validate_group_styles(styles: Mapping[str, GroupStyle], groupings: Iterable[Grouping]) -> None:
    """Raise KdelibError if `styles` (`groups.<column>`) names a level that does not exist.

    A level exists if any of `groupings`, which may come from several tables, has it.
    """
    levels_by_column = _collect_levels_by_column(groupings)
    for column, style in styles.items():
        if column not in levels_by_column:
            continue
        levels = levels_by_column[column]
        order = style.order if isinstance(style.order, list) else []
        for key, names in {"order": order, "names": style.names, "colors": style.colors}.items():
            for name in names:
                if name not in levels:
                    raise KdelibError(
                        f"groups.{column}.{key}: no row has {quote_value(name)}. "
                        + suggest_names(name, levels)
                    )


def _collect_levels_by_column(groupings: Iterable[Grouping]) -> dict[str, list[str]]:
    """Return the union of each column's levels, omitting columns with an incomplete list."""
    levels_by_column: dict[str, list[str]] = {}
    incomplete_columns = set()
    for grouping in groupings:
        levels_by_column.setdefault(grouping.column, []).extend(grouping.levels)
        if not grouping.has_all_levels:
            incomplete_columns.add(grouping.column)
    return {
        column: list(dict.fromkeys(levels))
        for column, levels in levels_by_column.items()
        if column not in incomplete_columns
    }
