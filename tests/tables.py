"""Helpers for the tests of `kdelib.io`, which read a file or a frame as an analysis does."""

from pathlib import Path

import numpy as np

from kdelib.analysis.groups import Groups, split_into_groups
from kdelib.config.loading import format_validation_errors
from kdelib.config.settings import Settings
from kdelib.core.scales import Scale
from kdelib.io.columns import Columns
from kdelib.io.reading import open_frame, read_files, read_tables, validate_sources
from kdelib.io.sources.location import resolve_sources
from kdelib.text.notes import describe_note


def _build_settings(column, groups=None, **data) -> Settings:
    raw_config = {"data": {"column": column, **data}, "groups": groups or {}}
    with format_validation_errors(raw_config):
        return Settings.model_validate(raw_config)


def _read_source(source, column, options) -> tuple[Columns, Settings]:
    if not isinstance(source, list | Path):
        settings = _build_settings(column, **options)
        return read_tables(open_frame(source), [settings.data])[0], settings
    paths = list(map(str, source)) if isinstance(source, list) else str(source)
    settings = _build_settings(column, source=paths, **options)
    validate_sources(settings.data)
    files = [(resolved, resolved.path) for resolved in resolve_sources(settings.data)]
    return read_files(files, [settings.data])[0], settings


def read_columns(source, column="x", **options) -> Columns:
    """Read `source` (a path, a list of paths or a frame). `options` are config keys of `data`."""
    return _read_source(source, column, options)[0]


def read_groups(source, column="x", **options) -> Groups:
    """Read `source` as `read_columns` does, and split it into groups."""
    return split_into_groups(*_read_source(source, column, options))


def read_values(source, column="x", **options):
    """Read the values of `source` as a list, with None for a missing value."""
    return convert_to_list(read_columns(source, column, **options).values)


def convert_to_list(values):
    """Convert the array `values` to a list, with None for NaN so that lists compare equal."""
    return [None if np.isnan(value) else value for value in values.tolist()]


def get_group_names(columns: Columns):
    """Return the group name of each row of `columns`."""
    column = columns.groupings["group"]
    return [column.names[code] for code in column.codes]


def get_row_numbers(columns: Columns):
    """Return the source row number of each row of `columns`."""
    return [int(row_number) for origin in columns.origins for row_number in origin.row_numbers]


def convert_to_dict(groups: Groups):
    """Convert `groups` to a comparable dict, without the source's header, file names and rows."""
    samples = {
        key: (sample.values.tolist(), None if sample.weights is None else sample.weights.tolist())
        for key, sample in groups.samples.items()
    }
    facts = [describe_note(note, groups.scale).fact for note in groups.notes]
    return vars(groups) | {"samples": list(samples.items()), "notes": facts, "header": None}


def get_note_texts(notes):
    """Return the wording of `notes`, for a variable on the default scale."""
    return [describe_note(note, Scale.from_options(None, None, None)) for note in notes]


def get_note_facts(notes):
    """Return the wording of `notes` without their advice."""
    return [text.fact for text in get_note_texts(notes)]
