"""Font lookup and glyph coverage checks, and text measurement and wrapping in mm."""

import re
import unicodedata
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from kdelib.errors import MM_PER_INCH, KdelibError, quote_value, suggest_names
from kdelib.figures.drawing.subplots import escape_mathtext

DEFAULT_FONT = "DejaVu Sans"
"""matplotlib has a complete set of maths fonts for this family."""
MATH_FALLBACK_FONT = "STIXGeneral"
MATH_PATTERN = re.compile(r"((?<!\\)\$.+?(?<!\\)\$)")
MM_PER_POINT = MM_PER_INCH / 72
# Font sizes, in points.
TICK_SIZE = 7
LABEL_SIZE = 8
TITLE_SIZE = 9


class Font:
    """The installed font family `name` (case-insensitive) and the characters that it covers."""

    def __init__(self, name: str) -> None:
        self.family = _find_family(name)
        regular: dict[str, Any] = dict.fromkeys(("style", "variant", "weight", "stretch"), "normal")
        font_path = fontManager.findfont(FontProperties(family=[self.family], **regular))
        face = font_manager.get_font(font_path)
        self._code_points = set(face.get_charmap())
        # The maxp table has version 0.5 in a font with PostScript (CFF) outlines.
        self.is_truetype = (face.get_sfnt_table("maxp") or {"version": ()})["version"] == (1, 0)
        weights = {entry.weight for entry in fontManager.ttflist if entry.name == self.family}
        self.bold_weight = "bold" if 700 in weights else "normal"

    @property
    def rc_params(self) -> dict[str, Any]:
        """The rcParams that set text and maths in this font, and embed it."""
        # matplotlib would embed PostScript outlines as if they were TrueType. Type 3 supports both.
        font_type = 42 if self.is_truetype else 3
        params = {"font.family": self.family, "pdf.fonttype": font_type, "ps.fonttype": font_type}
        if self.family == DEFAULT_FONT:
            return params
        family = re.sub(r"[-\\:,]", r"\\\g<0>", self.family)  # escaped for a fontconfig pattern
        return params | {
            "mathtext.fontset": "custom",
            "mathtext.fallback": "stix",
            "mathtext.rm": family,
            "mathtext.it": f"{family}:italic",
            "mathtext.bf": f"{family}:weight={self.bold_weight}",
            "mathtext.bfit": f"{family}:italic:weight={self.bold_weight}",
            "mathtext.sf": DEFAULT_FONT,
            "mathtext.tt": "DejaVu Sans Mono",
            "mathtext.cal": "cmsy10",
        }

    def find_missing_characters(self, text: str) -> frozenset[str]:
        """Return the characters of `text` for which the font has no glyph."""
        return frozenset(character for character in text if ord(character) not in self._code_points)

    def validate_text(self, plain_text: str, math_text: str, full_text: str) -> None:
        """Raise KdelibError unless the `plain_text` and `math_text` of `full_text` can be rendered.

        matplotlib would only warn of a missing glyph, and draw a box.
        """
        if math_text and {"R", "AL"} & set(map(unicodedata.bidirectional, plain_text)):
            raise KdelibError(
                f"Beside maths, the right-to-left text in {quote_value(full_text)} "
                "would run backwards. "
                "Write it without $...$."
            )
        for character in sorted(self.find_missing_characters(math_text)):
            if not _has_glyphs(fontManager.findfont(MATH_FALLBACK_FONT), {character}):
                raise KdelibError(f"Maths cannot hold {character!r}. Move it out of the $...$.")
        if missing := self.find_missing_characters(plain_text):
            _register_new_fonts()
            names = {font.name for font in fontManager.ttflist if _has_glyphs(font.fname, missing)}
            candidates = ", ".join(sorted(name for name in names if "Last Resort" not in name)[:12])
            advice = f"one of: {candidates}" if candidates else "one that does; none is installed"
            raise KdelibError(
                f"The font {self.family} has no {min(missing)!r} (U+{ord(min(missing)):04X}), "
                f"which {quote_value(full_text)} needs. Set the figure's font to {advice}."
            )


@cache
def load_font(name: str) -> Font:
    """Return the cached `Font` of the family `name`. Raise KdelibError if it is not installed."""
    return Font(name)


def _has_glyphs(font_path: str, characters: Set[str]) -> bool:
    try:
        return set(map(ord, characters)) <= font_manager.get_font(font_path).get_charmap().keys()
    except (OSError, RuntimeError):  # the file was removed after matplotlib listed it
        return False


def _find_family(name: str) -> str:
    if name not in fontManager.get_font_names():
        _register_new_fonts()
    families = {family.casefold(): family for family in sorted(fontManager.get_font_names())}
    if name.casefold() not in families:
        raise KdelibError(
            f"The font {quote_value(name)} is not installed. "
            f"{suggest_names(name, families.values())}"
        )
    return families[name.casefold()]


@cache
def _register_new_fonts() -> None:
    """Add the system fonts that were installed after matplotlib built its font cache."""
    registered_paths = {font.fname for font in fontManager.ttflist}
    for font_path in sorted(set(font_manager.findSystemFonts()) - registered_paths):
        with suppress(OSError, RuntimeError, NotImplementedError):  # bitmap and corrupt fonts
            fontManager.addfont(font_path)


class TextMeasurer:
    """Measures and wraps text in `font` at `dpi`. Lengths are in mm and `font_size` in points.

    The `measure_` methods take text that `wrap_text` has escaped.
    """

    def __init__(self, font: Font, dpi: int) -> None:
        self.font = font
        self._figure = Figure((0.1, 0.1), dpi)
        self._renderer = FigureCanvasAgg(self._figure).get_renderer()
        # Figures repeat their ticks and labels, and measuring them is slow.
        self.measure_bbox = lru_cache(10_000)(self._measure_bbox)

    def _measure_bbox(self, text: str, font_size: float, alignment: str = "baseline") -> Bbox:
        """Return the bbox of left-aligned `text` around its anchor, at vertical `alignment`."""
        family = self.font.family
        artist = Text(text=text, size=font_size, family=family, va=alignment, figure=self._figure)
        try:
            pixel_bbox = artist.get_window_extent(self._renderer)
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise KdelibError(f"The maths in {quote_value(text)} cannot be set: {cause}") from None
        return Bbox(pixel_bbox.get_points() * MM_PER_INCH / self._figure.dpi)

    def measure_width(self, text: str, font_size: float) -> float:
        """Return the width of `text` in mm."""
        return float(self.measure_bbox(text, font_size).width)

    def measure_height(self, text: str, font_size: float) -> float:
        """Return the height of `text` in mm."""
        return float(self.measure_bbox(text, font_size).height)

    def wrap_text(
        self, text: str, max_width: float, font_size: float, use_math: bool = False
    ) -> str:
        """Return `text` escaped for matplotlib, in lines of at most `max_width` mm.

        With `use_math`, each `$...$` span is mathtext and is never split.
        """

        def is_too_wide(line: str) -> bool:
            return self.measure_width(line, font_size) > max_width

        lines = []
        for paragraph in text.splitlines():
            words = list(self._tokenize_words(paragraph, use_math))
            unwrapped = "".join(token for word in words for token in word)
            if not is_too_wide(unwrapped.strip()):
                lines.append(unwrapped)
                continue
            lines.append("")
            for word in words:
                # A word that is wider than a line may break between any two tokens.
                chunks = word if is_too_wide("".join(word).rstrip()) else ["".join(word)]
                for chunk in chunks:
                    if lines[-1] and is_too_wide(lines[-1] + chunk.rstrip()):
                        lines.append("")
                    lines[-1] += chunk
        return "\n".join(line.strip() for line in lines)

    def _tokenize_words(self, text: str, use_math: bool) -> Iterator[list[str]]:
        """Yield each word as a list of tokens: escaped characters and whole math spans."""
        text = re.sub(r"[\x00-\x1f]", " ", text)
        spans = MATH_PATTERN.split(text) if use_math else [text]
        self.font.validate_text("".join(spans[::2]), "".join(spans[1::2]), text)
        word_pattern = r"(?:(?<!\\)\$.+?(?<!\\)\$|[^ ])+ *" if use_math else r"[^ ]+ *"
        for word in re.findall(word_pattern, text):
            tokens: list[str] = []
            for index, span in enumerate(MATH_PATTERN.split(word) if use_math else [word]):
                unescaped = span.replace(r"\$", "$") if use_math else span
                tokens += [span] if index % 2 else map(escape_mathtext, unescaped)
            yield tokens


@lru_cache(16)
def get_text_measurer(font: Font, dpi: int) -> TextMeasurer:
    """Return the shared `TextMeasurer` for `font` and `dpi`."""
    return TextMeasurer(font, dpi)
