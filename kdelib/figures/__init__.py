"""Draw the contents of a `Result`. This package computes no statistic.

The entry points are `validation`, `rendering` and `axes_level`. A composite is a page with a
`PanelArea` for each panel. A figure kind (`kinds/`) divides its area into `Subplot`s, draws a
`PanelContext` in them (`drawing/`) and sets their `AxisSpec`s. `layout/` then measures the text and
positions the subplots, and the figure is captioned and encoded.

Validation reads the kind registry before anything is drawn, and matplotlib is slow to import. So
`kinds/`, `drawing/` and the tick schemes import it only inside functions.
"""
