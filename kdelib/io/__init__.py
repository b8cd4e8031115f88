"""Convert files or a DataFrame to the typed columns of an analysis. Start at `reading`.

Data flows through `sources`, `readers`, `row_filter`, `parsing` and `collector` into `columns`.
A reader only extracts raw values. `parsing.column_parser` alone interprets them, so that
neither a table's format nor its size changes how a value is parsed.
"""
