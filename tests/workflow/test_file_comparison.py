"""The comparison of one published file with its rebuild."""

import io

import pytest
from PIL import Image

from kdelib.workflow.file_comparison import Spread, Verdict, compare_content, parse_spreads

ROUNDING = Verdict.WITHIN_ROUNDING
DIFFERENT = Verdict.DIFFERENT


def compare_tables(template, actual, expected, spreads=()):
    contents = (template.format(value).encode() for value in (actual, expected))
    return compare_content("a.csv", *contents, spreads).verdict


@pytest.mark.parametrize(
    ("statistic", "expected", "actual", "spread", "verdict"),
    [
        ("mean", "5400000.123456789", "5400005.123456789", Spread(5400000.1, 0.9), DIFFERENT),
        ("mean", "5400000.123456789", "5400000.123556789", Spread(5400000.1, 0.9), DIFFERENT),
        ("mean", "5400000.123456789", "5400000.12345679", Spread(5400000.1, 0.9), ROUNDING),
        ("mean", "2.0123456789012e-13", "1e-12", Spread(2e-13, 1e-13), DIFFERENT),
        ("mean", "2.0123456789012e-13", "2.0123456789013e-13", Spread(2e-13, 1e-13), ROUNDING),
        ("mean", "0", "1.3877787807814457e-17", Spread(0, 1), ROUNDING),
        ("quantile", "4.0123456789012e-11", "5e-11", Spread(1e25, 1e27), DIFFERENT),
        ("mode", "1995123456789.1", "1995123456789.2", Spread(2e-13, 1e-13), ROUNDING),
        ("p_value", "8.533666978347304e-57", "8.533666978347e-57", Spread(0, 1), ROUNDING),
        ("p_value", "8.533666978347304e-57", "8.5e-56", Spread(0, 1), DIFFERENT),
        ("n", "100000000", "100000001", Spread(0, 1), DIFFERENT),
        ("sd", "1.234567890123456", "nan", Spread(0, 1), DIFFERENT),
        ("sd", "inf", "1.234567890123456", Spread(0, 1), DIFFERENT),
        ("mode", "2020-02-29T06:30:11.123", "2020-02-29T06:30:11.124", Spread(18321, 9), ROUNDING),
        ("mode", "2020-02-29T06:30:11.123", "2020-02-29T06:31:11.123", Spread(18321, 9), DIFFERENT),
    ],
)
def test_tolerance_follows_the_spread(statistic, expected, actual, spread, verdict):
    template = f"statistic,value\n{statistic},{{}}\n"
    assert compare_tables(template, actual, expected, [spread]) is verdict


def test_spreads_are_parsed_by_group():
    content = b"statistic,value,group\nmean,1970-01-03,a\nsd,0.5,a\nmean,3,b\nsd,,b\nn,0,c\n"
    assert parse_spreads(content) == [Spread(2, 0.5), Spread(3, 0)]


def test_each_curve_has_its_own_scale():
    template = "x,density,group\n0,1e12,spike\n5400000,{},flat\n5400001,0.5,flat\n"
    assert compare_tables(template, "0.25000000000001", "0.25") is ROUNDING
    assert compare_tables(template, "0.26", "0.25") is DIFFERENT
    assert compare_tables("x,density\n5400000,1\n{},1\n", "5400001.0001", "5400001") is DIFFERENT
    assert compare_tables("x,density,group\n0,1,{}\n", "1.0", "1") is DIFFERENT


def test_malformed_table_is_different():
    for actual in (b"", b'x\n"1', b"x\n\xff\n", b"x\n1\n1\n", b"x\n" + b"1" * 200_000):
        assert compare_content("a.csv", actual, b"x\n1\n").verdict is DIFFERENT


def test_line_ends_matter_only_in_binary_files():
    assert compare_content("a.svg", b"a\r\nb\r\n", b"a\nb\n").verdict is Verdict.IDENTICAL
    assert compare_content("a.pdf", b"\0\r\n", b"\0\n").verdict is DIFFERENT


def encode_png(corner=255, dpi=100, compress_level=1):
    image = Image.new("L", (40, 30), 255)
    image.putpixel((0, 0), corner)
    buffer = io.BytesIO()
    image.save(buffer, "png", dpi=(dpi, dpi), compress_level=compress_level)
    return buffer.getvalue()


def test_raster_images_are_compared_by_pixels_and_resolution():
    assert compare_content("a.png", encode_png(compress_level=9), encode_png()).verdict is ROUNDING
    for actual in (encode_png(corner=254), encode_png(dpi=200), encode_png()[:70], b"text"):
        assert compare_content("a.png", actual, encode_png()).verdict is DIFFERENT
