"""The notes on a result and the choices of `auto`, as records of data.

To add one, define its record here and its wording in `kdelib/text/notes.py`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal


class Note:
    """A diagnostic for the analyst. It is printed, and listed in summary.csv."""

    @property
    def is_caveat(self) -> bool:
        """Whether captions and methods state the note too."""
        return isinstance(self, Caveat)


class Caveat(Note):
    """A note that a reader of the paper needs too, so captions and methods also state it."""


class BandCaveat(Caveat):
    """A caveat of a curve's confidence band. A figure that draws no band omits it."""


class AutoChoice:
    """An adjustment that the `auto` estimator selected."""


# Reading and grouping


@dataclass(frozen=True)
class MissingRowsDropped(Note):
    """Rows with a missing value were dropped."""

    row_count: int


class RowExclusion(Enum):
    """Why a row of a file is not an observation."""

    COMMENT = auto()
    SKIPPED = auto()
    HIDDEN = auto()
    WARMUP = auto()
    SUMMARY = auto()


@dataclass(frozen=True)
class RowsExcluded(Note):
    """Rows of a table were dropped for one `reason`."""

    table_name: str
    reason: RowExclusion
    row_count: int
    first_row_number: int

    @property
    def is_caveat(self) -> bool:
        """Whether the rows held observations, unlike comments and totals."""
        return self.reason in (RowExclusion.HIDDEN, RowExclusion.WARMUP)


@dataclass(frozen=True)
class TimeZoneUsed(Caveat):
    """Times with a zone were converted to UTC, or else kept in their own zone."""

    is_utc: bool


@dataclass(frozen=True)
class FilterNearMatch(Note):
    """A `label` in `column` equals a `value` of `data.where` only after normalisation."""

    column: str
    label: str
    value: str


@dataclass(frozen=True)
class WithheldNearMatch(Note):
    """A `FilterNearMatch` in a `column` whose values could name a person."""

    column: str


@dataclass(frozen=True)
class SimilarLevels(Note):
    """Distinct `levels` of a grouping column are equal after normalisation."""

    levels: tuple[str, ...]


@dataclass(frozen=True)
class WideRange(Note):
    """A linear axis compresses most values against 0."""

    orders_of_magnitude: int
    transform: str = "log"
    """The transform that would spread them out."""


# Study designs


@dataclass(frozen=True)
class SingleUnit(Caveat):
    """Each of the groups `keys`, as (group, by), is one cluster, which gives no variance."""

    keys: tuple[tuple[str | None, str | None], ...]


@dataclass(frozen=True)
class SeriesTooShort(Caveat):
    """A series has too few autocorrelation times for its blocks to be nearly independent."""


@dataclass(frozen=True)
class QuantileLimitsBlank(Note):
    """With so few independent units, a limit of a quantile lies beyond the data."""


# Censoring


@dataclass(frozen=True)
class RowsCensored(Caveat):
    """Of `total_count` rows, these are known only to be below a limit, or above one."""

    below_count: int
    above_count: int
    total_count: int


@dataclass(frozen=True)
class MassUnobserved(Caveat):
    """No value was observed in `tails`, each a ((group, by), side, limit, probability)."""

    tails: tuple[tuple[tuple[str | None, str | None], str, float, float], ...]


@dataclass(frozen=True)
class CurveEndsEarly(Caveat):
    """Too few rows are at risk on the `side` of `x`, so the curve omits that `fraction`."""

    side: str
    x: float
    fraction: float


@dataclass(frozen=True)
class StatisticsNotIdentified(Note):
    """Rows of statistics.csv with these `names` are blank, as they depend on a censored tail."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class EffectsNotIdentified(Note):
    """Comparisons with these `names` are blank, as they depend on censored values."""

    names: tuple[str, ...]


# Bandwidth selection


@dataclass(frozen=True)
class SelectorUsedSd(Caveat):
    """The interquartile range is 0, so `selector` used the standard deviation."""

    selector: str


@dataclass(frozen=True)
class SelectorIgnoredPointMasses(Caveat):
    """`selector` ignored the `fraction` of the data that is tied at `locations`."""

    selector: str
    fraction: float
    locations: tuple[float, ...]


@dataclass(frozen=True)
class SelectorFellBack(Caveat):
    """`selector` has no solution, so Silverman's rule was used."""

    selector: str


@dataclass(frozen=True)
class BandwidthRaised(Caveat):
    """The result of `selector` was raised to a kernel sd of half of `rounding_step`."""

    selector: str
    rounding_step: float


# Curves


@dataclass(frozen=True)
class EmptyGroup(Note):
    """A group has no curve, because it has no values."""


@dataclass(frozen=True)
class EstimationFailed(Note):
    """A group has no curve. The fields are those of its `EstimationError`."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class PointMassesSeparated(Note):
    """Point masses, as (x, probability) pairs, were not smoothed."""

    point_masses: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class MassBeyondBound(Caveat):
    """A `fraction` of the curve's mass is on the `side` of a natural `bound` that has no data."""

    fraction: float
    side: Literal["below", "above"]
    bound: float


@dataclass(frozen=True)
class ReflectionDoublesRows(Caveat):
    """Rounded values lie on `bounds`, where reflection counts them twice."""

    bounds: tuple[float, ...]


@dataclass(frozen=True)
class WindowExcludesMass(Note):
    """The table's window, from `lower` to `upper`, excludes a `fraction` of the mass."""

    lower: float
    upper: float
    fraction: float


@dataclass(frozen=True)
class GridTooCoarse(Note):
    """The table's trapezoidal `area` misses the exact `mass`, or its spacing is too wide for h."""

    h: float
    area: float
    mass: float


@dataclass(frozen=True)
class ModesNotCounted(Note):
    """The bandwidth is too small to scan for modes."""


# Confidence bands


@dataclass(frozen=True)
class BandExcludesPointMasses(BandCaveat):
    """The band is for the continuous part only."""


@dataclass(frozen=True)
class BandUninformative(BandCaveat):
    """There is too little data or spread for a useful band."""


@dataclass(frozen=True)
class BandOversmoothed(BandCaveat):
    """h is `sj_ratio` times the Sheather-Jones bandwidth, so bias reduces the band's coverage."""

    sj_ratio: float


@dataclass(frozen=True)
class BandForStepMeans(BandCaveat):
    """The band's target is the mean density over each rounding `step`."""

    step: float


@dataclass(frozen=True)
class BandMissesSteepRise(BandCaveat):
    """The band cannot cover a steep peak at one `end` of the data."""

    end: Literal["lowest", "highest"]


# Comparisons


@dataclass(frozen=True)
class PairsTestedByDistribution(Note):
    """Comparisons are paired, and their test is the one that has little power for few pairs."""


@dataclass(frozen=True)
class GroupsNotCompared(Caveat):
    """The groups `keys`, as (group, by), are in no pair."""

    keys: tuple[tuple[str | None, str | None], ...]
    min_effective_n: int | None
    """The size that they fall short of; None if they have no group to be compared with."""


@dataclass(frozen=True)
class DifferenceExcludesPointMasses(Caveat):
    """The density difference omits point masses, which the overlap and the test include."""


@dataclass(frozen=True)
class DifferenceTooSteepAtZero(Caveat):
    """The difference's band does not hold at the bound 0."""


@dataclass(frozen=True)
class DifferenceHasNoVariance(Note):
    """The mean differences of `pairs`, as (group, reference, by), have a standard error of 0."""

    pairs: tuple[tuple[str, str, str | None], ...]


@dataclass(frozen=True)
class CircularEffectsOmitted(Note):
    """A circular variable has no mean difference or probability of superiority."""


@dataclass(frozen=True)
class TooManyGroupsToTest(Note):
    """An overall test is blank, because it would have more than `max_count` groups."""

    max_count: int


# The choices of `auto`


@dataclass(frozen=True)
class ValuesNotSmoothed(AutoChoice):
    """The data is discrete, so the estimate is each value's share."""


@dataclass(frozen=True)
class BoundsDetected(AutoChoice):
    """The estimate has these natural bounds. None is an end at which none was detected."""

    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class TransformSelected(AutoChoice):
    """The values were smoothed after the transform `name`, such as "logarithmic"."""

    name: str


@dataclass(frozen=True)
class PeaksBlended(AutoChoice):
    """Well-separated peaks were blended with the components of a normal mixture."""


@dataclass(frozen=True)
class HeapsSmoothed(AutoChoice):
    """The estimate is smoothed across heaps of rounded values."""


@dataclass(frozen=True)
class RoundingSmoothed(AutoChoice):
    """The estimate is smoothed across a coarse rounding `step`."""

    step: float


def build_missing_value_notes(missing_count: int) -> list[Note]:
    """Return a note that `missing_count` rows were dropped, or no note if it is 0."""
    return [MissingRowsDropped(missing_count)] if missing_count else []
