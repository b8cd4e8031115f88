"""Sphinx's settings. `make site` builds the pages of this directory into one site."""

from kdelib import __version__

project = "kdelib"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["paper/*", "site/*"]

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3  # links name headings as they do on GitHub
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give each parameter's type in words
default_role = "literal"

html_theme = "furo"
html_show_copyright = False
