"""The wording of kernels, selectors, reflection and transforms, for captions and methods alike."""

import math
from collections.abc import Callable, Container, Iterable, Iterator

from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.kernels import KERNELS
from kdelib.core.scales import Scale
from kdelib.text.formatting import format_shortest, join_words

FormatFunction = Callable[[float], str]

EPONYMOUS_KERNELS = ("gaussian", "epanechnikov")


def format_kernel_name(name: str) -> str:
    """Return the kernel's `name` as it is written inside a sentence."""
    return name.title() if name in EPONYMOUS_KERNELS else name


def describe_bandwidth_meaning(kernel_names: Iterable[str]) -> str:
    """Return the phrase that completes "The bandwidth is"."""
    meanings = []
    for name in kernel_names:
        if KERNELS[name].is_compact:
            meanings.append("a compact kernel's half-width")
        else:
            quantity = "standard deviation" if KERNELS[name].sd == 1 else "scale"
            meanings.append(f"the {format_kernel_name(name)} kernel's {quantity}")
    return join_words(list(dict.fromkeys(meanings)))


def describe_selector(
    estimator: EstimatorSpec,
    format_number: FormatFunction = format_shortest,
    abbreviations: Container[str] = (),
) -> str:
    """Return "by the Sheather-Jones method, times 2", or "" for a numeric bandwidth.

    A selector whose name is in `abbreviations` is followed by that name.
    """
    if not isinstance(estimator.bandwidth, str):
        return ""
    text = f"by {SELECTORS[estimator.bandwidth].title}"
    if estimator.bandwidth in abbreviations:
        text += f", {estimator.bandwidth}"
    return text + describe_modifiers([estimator], format_number)


def describe_modifiers(
    estimators: list[EstimatorSpec], format_number: FormatFunction = format_shortest
) -> str:
    """Return the keys `adjust` and `shared` of `estimators` as a suffix; "" for the defaults."""
    text = ""
    factors = list(dict.fromkeys(estimator.adjust for estimator in estimators))
    if factors != [1]:
        text += f", times {join_words(list(map(format_number, factors)))}"
    if any(estimator.shared for estimator in estimators):
        text += ", shared by all groups"
    return text


def describe_reflection(scale: Scale, format_position: FormatFunction) -> Iterator[str]:
    """Yield a sentence on the bounds of `scale` at which named kernels are reflected, if any."""
    bounds = [bound for bound in scale.bounds if math.isfinite(scale.to_y(bound))]
    if bounds and scale.reflects_at_bounds:
        yield f"The kernels were reflected at {join_words(list(map(format_position, bounds)))}."


def describe_transform(scale: Scale) -> Iterator[str]:
    """Yield a sentence on the transform of `scale`, if it has one."""
    if scale.is_transformed:
        yield (
            f"The {scale.function_name} of the variable was smoothed, and bandwidths are on that "
            "scale."
        )


def describe_mode_scale(scale: Scale) -> Iterator[str]:
    """Yield the scale on which modes are found, if it is not that of the variable."""
    if scale.is_transformed:
        yield (
            f"Modes are peaks of the density of the {scale.function_name}, given in the variable's "
            "own unit; the density per unit of the variable may peak elsewhere."
        )
