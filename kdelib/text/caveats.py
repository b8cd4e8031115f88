"""The sentences that qualify a result, for captions and methods alike. Diagnostics are omitted."""

from collections.abc import Iterable, Iterator, Sequence

from kdelib.analysis.curves import Curve
from kdelib.analysis.result import Result
from kdelib.iterables import group_by
from kdelib.notes import BandCaveat, Note
from kdelib.text.estimators import format_kernel_name
from kdelib.text.formatting import format_significant, join_words
from kdelib.text.labels import LabelFormatter
from kdelib.text.notes import describe_note

MAX_LISTED_CURVES = 4
"""A longer list of groups or estimates is summarised."""
BAND_RESOLUTION_SENTENCE = "Features much narrower than the smoothing can escape it."
"""Follows a sentence on a confidence band."""


def describe_caveats(result: Result, notes: Iterable[Note]) -> list[str]:
    """Return a sentence for each of `notes` of `result` that is a caveat."""
    return [_format_sentence(_describe_caveat(result, note)) for note in notes if note.is_caveat]


def describe_curve_caveats(
    result: Result, curves: Sequence[Curve], includes_band: bool = True
) -> Iterator[str]:
    """Yield the caveats of `curves`, and name the groups that their estimators have no curve for.

    Of caveats that differ only in their numbers, only the first is given in full.
    """
    curves_by_clause: dict[str, list[Curve]] = {}
    templates = {}
    for curve in curves:
        for note in curve.notes:
            if note.is_caveat and (includes_band or not isinstance(note, BandCaveat)):
                clause = _describe_caveat(result, note)
                curves_by_clause.setdefault(clause, []).append(curve)
                text_fields = [value for value in vars(note).values() if isinstance(value, str)]
                templates[clause] = (type(note), *text_fields)
    for clause, *similar_clauses in group_by(templates, templates.__getitem__).values():
        if subject := _describe_subset(result, curves, curves_by_clause[clause]):
            clause = f"for {subject}, {clause}"
        if others := [curve for other in similar_clauses for curve in curves_by_clause[other]]:
            clause += f"; likewise for {_describe_subset(result, curves, others) or 'the others'}"
        yield _format_sentence(clause)
    yield from _describe_missing_curves(result, curves)


def _describe_caveat(result: Result, caveat: Note) -> str:
    text = describe_note(caveat, result.groups.scale, LabelFormatter(result).format_inline)
    return text.statement or text.fact


def _format_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _describe_missing_curves(result: Result, curves: Sequence[Curve]) -> Iterator[str]:
    estimator_count = len({curve.estimator for curve in curves})
    curves_by_key = group_by(curves, lambda curve: curve.key)
    sizes = result.groups.sizes
    labels = LabelFormatter(result)
    incomplete_keys = (key for key in sizes if len(curves_by_key.get(key, ())) < estimator_count)
    for has_curve, keys in group_by(incomplete_keys, curves_by_key.__contains__).items():
        names = [f"{labels.format_inline(key)} (n = {sizes[key].n:,})" for key in keys]
        subject = join_words(names) if len(names) <= MAX_LISTED_CURVES else f"{len(names)} groups"
        yield f"{'Not every' if has_curve else 'No'} density could be estimated for {subject}."


def _describe_subset(result: Result, curves: Sequence[Curve], subset: list[Curve]) -> str:
    """Name `subset` by group and by estimator, where those distinguish it from all `curves`."""
    keys = dict.fromkeys(curve.key for curve in subset)
    curves_by_estimator = group_by(subset, lambda curve: curve.estimator)
    names_by_noun = {}
    if len(keys) < len({curve.key for curve in curves}):
        names_by_noun["groups"] = list(map(LabelFormatter(result).format_inline, keys))
    if len(curves_by_estimator) < len({curve.estimator for curve in curves}):
        names_by_noun["estimates"] = [
            _describe_estimator(first_curve) for first_curve, *_ in curves_by_estimator.values()
        ]
    return ", ".join(
        join_words(names) if len(names) <= MAX_LISTED_CURVES else f"{len(names)} {noun}"
        for noun, names in names_by_noun.items()
    )


def _describe_estimator(curve: Curve) -> str:
    if curve.estimator.is_auto:
        return "the automatic estimate"
    kernel_name = format_kernel_name(curve.estimator.kernel)
    return f"the {kernel_name} kernel at {format_significant(curve.h)}"
