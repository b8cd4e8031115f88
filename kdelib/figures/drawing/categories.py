"""A subplot with one categorical axis, upright or horizontal, and the brackets along that axis."""

from collections.abc import Mapping, Sequence

from kdelib.analysis.groups import GroupKey
from kdelib.errors import KdelibError
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.subplots import AxisSpec, Bracket, PanelArea, Subplot
from kdelib.text.rounding import format_p_statement

CHARACTER_WIDTH_MM = 1.5
MAX_BRACKET_COUNT = 30


def fits_upright(area: PanelArea, labels: Sequence[str], category_count: int) -> bool:
    """Return whether each word of `labels` fits under one of `category_count` categories."""
    max_word_length = max([4, *(len(word) for label in labels for word in label.split())])
    return CHARACTER_WIDTH_MM * max_word_length + 1 <= (area.width - 14) / category_count


def create_categorical_subplot(
    area: PanelArea, label: str, categories: Sequence[str], is_horizontal: bool, height: float
) -> Subplot:
    """Create a subplot whose y axis has `categories`. `height` (mm) applies if `is_horizontal`."""
    height = min(height, area.max_height) if is_horizontal else 0
    (subplot,) = area.create_uniform_grid(1, height=height)
    limits = (-0.55, len(categories) - 0.45)
    limits = limits[::-1] if is_horizontal else limits
    subplot.y_axis = AxisSpec(label, limits, categories=tuple(categories))
    subplot.is_transposed = not is_horizontal
    subplot.has_categorical_y = True
    return subplot


def build_brackets(context: PanelContext, positions: Mapping[GroupKey, float]) -> list[Bracket]:
    """Return a bracket for each comparison with a p-value. `positions` has each group's y."""
    pairs = [
        pair for pair in context.result.comparison_results.pairs if pair.p_adjusted is not None
    ]
    if len(pairs) > MAX_BRACKET_COUNT:
        raise KdelibError(
            f"brackets: there are {len(pairs)} comparisons, and at most {MAX_BRACKET_COUNT} can be "
            "drawn. Set compare.reference, or use kind effects."
        )
    brackets = []
    for pair in pairs:
        assert pair.p_adjusted is not None
        keys = (GroupKey(pair.group, pair.by), GroupKey(pair.reference, pair.by))
        start, end = sorted(positions[key] for key in keys)
        text = format_p_statement(pair.p_adjusted, context.translator.decimal_mark)
        brackets.append(Bracket(start, end, text))
    return brackets
