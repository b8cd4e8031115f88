"""Every record of a note or a choice has a wording."""

from dataclasses import fields, is_dataclass
from enum import Enum
from types import UnionType
from typing import Literal, get_args, get_origin

import pytest

import kdelib
from kdelib import notes
from kdelib.core.scales import Scale
from kdelib.text.notes import describe_choice, describe_note

RECORD_TYPES = [value for value in vars(notes).values() if is_dataclass(value)]
EXAMPLE_VALUES = {int: 2, float: 0.5, str: "sj", bool: True}


def build_example(annotation):
    """Return a value of the type `annotation`."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal:
        return arguments[0]
    if origin is UnionType:
        return build_example(arguments[0])
    if origin is tuple:
        return tuple(build_example(argument) for argument in arguments if argument is not ...)
    if issubclass(annotation, Enum):
        return next(iter(annotation))
    if is_dataclass(annotation):
        return annotation(*(build_example(field.type) for field in fields(annotation)))
    return EXAMPLE_VALUES[annotation]


@pytest.mark.parametrize("record_type", RECORD_TYPES)
def test_every_record_has_a_wording_that_is_a_clause(record_type):
    describe = describe_note if issubclass(record_type, notes.Note) else describe_choice
    text = describe(build_example(record_type), Scale.from_options(None, None, None))[0]
    assert text and not text.endswith(".")


def test_failure_note_has_the_cause_and_the_remedy_of_the_error():
    frame = {"x": [-1, 2, 4, 7, 2.5], "g": list("aaaab")}
    with pytest.warns(kdelib.KdelibWarning):
        result = kdelib.analyse(frame, "x", group="g", bandwidth="scott")
    assert result.notes == [
        "group b: not estimated: scott cannot choose a bandwidth, because the data has no spread "
        "(every value is 2.5); give the bandwidth as a number"
    ]
