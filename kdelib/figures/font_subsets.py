"""Latin subsets of fonts, cached on disk, which a PDF embeds in a quarter of the time.

matplotlib reads the whole of a font again for each PDF that it writes.
"""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import fontTools
import matplotlib
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontPath, fontManager
from matplotlib.text import Text

LATIN_CHARACTERS = frozenset([*map(chr, [*range(32, 127), *range(160, 256)]), *"\n−–—’≤≥"]) - {"$"}
"""Without $, since maths selects its own fonts."""

logging.getLogger("fontTools").setLevel(logging.ERROR)  # it logs each table that it subsets


@contextmanager
def use_latin_subsets(figure: Figure) -> Iterator[None]:
    """Set the text of `figure` in Latin subsets of its fonts, if those cover all of the text."""
    texts = list(_iter_visible_texts(figure))
    with ExitStack() as stack:
        if all(LATIN_CHARACTERS.issuperset(text.get_text()) for text in texts):
            font_paths = [fontManager.findfont(text.get_fontproperties()) for text in texts]
            subset_paths = {path: _load_latin_subset(path) for path in set(font_paths)}
            for text, font_path in zip(texts, font_paths, strict=True):
                properties = text.get_fontproperties()
                stack.callback(properties.set_file, None)
                properties.set_file(subset_paths[font_path])
        yield


def _iter_visible_texts(artist: Artist) -> Iterator[Text]:
    """Yield the text in `artist`. `findobj` would create the ticks of every hidden axis."""
    if not artist.get_visible():
        return
    if isinstance(artist, Axis):  # its tick labels are empty until they are requested
        children: list[Artist] = [artist.label, *artist.get_majorticklabels()]
    else:
        children = artist.get_children()
    if isinstance(artist, Text) and artist.get_text():
        yield artist
    for child in children:
        yield from _iter_visible_texts(child)


def _load_latin_subset(font_path: FontPath) -> Path:
    """Return the path of the subset of `font_path` in matplotlib's cache. Create it if needed."""
    status = Path(font_path).stat()
    identity = (font_path.path, font_path.face_index, status.st_size, status.st_mtime_ns)
    key = repr((identity, fontTools.version, sorted(LATIN_CHARACTERS)))
    digest = hashlib.sha256(key.encode()).hexdigest()[:16]
    subset_path = Path(matplotlib.get_cachedir(), f"kdelib-{digest}.ttf")
    if not subset_path.exists():
        # Another process may read the subset while this one writes it.
        temporary_path = subset_path.with_suffix(f".{uuid4().hex}")
        _write_latin_subset(font_path, temporary_path)
        temporary_path.replace(subset_path)
    return subset_path


def _write_latin_subset(font_path: FontPath, output_path: Path) -> None:
    from fontTools import subset

    options = subset.Options(font_number=font_path.face_index, notdef_outline=True)
    options.legacy_kern = True
    options.drop_tables += ["MATH"]
    with subset.load_font(font_path.path, options, dontLoadGlyphNames=True) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=map(ord, LATIN_CHARACTERS))
        subsetter.subset(font)
        font.save(output_path)
