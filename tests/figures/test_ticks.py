"""Every tick's label parses back to its position."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.config.figures import AxisConfig
from kdelib.core.scales import LogScale, Scale
from kdelib.figures.axis.calendars import build_tick_scheme
from kdelib.figures.drawing.subplots import AxisSpec
from kdelib.figures.layout.ticks import choose_ticks, to_axis_fraction
from kdelib.text.translation import TYPOGRAPHIC_CHARACTERS, Translator

from datasets import WAITING_TIMES
from drawings import get_ticks, parse_tick_label, run_analysis

lengths = st.floats(10, 300)
fractions = st.floats(0, 1)
many_examples = settings(max_examples=150)


def compute_ticks(scale, lower, upper, length=150, translator=None, **options):
    axis_spec = AxisSpec(
        "",
        (lower, upper),
        build_tick_scheme(scale, translator or Translator()),
        AxisConfig(**options),
    )
    positions, labels = choose_ticks(
        axis_spec, length, lambda label: 1.5 * max(map(len, label.split("\n")))
    )
    assert np.all(np.abs(to_axis_fraction(axis_spec, positions) - 0.5) < 0.51)
    return list(zip(positions, labels, strict=True))


@many_examples
@given(
    st.floats(-1, 1), st.integers(-30, 30), st.floats(-12, 1), lengths, st.booleans(), st.booleans()
)
def test_linear_labels_are_exact(start, power, span, length, use_comma, is_ascii):
    lower = start * 10.0**power
    translator = Translator(
        {}, "," if use_comma else ".", frozenset(TYPOGRAPHIC_CHARACTERS if is_ascii else "")
    )
    actual = compute_ticks(Scale(), lower, lower + 10 ** (power + span), length, translator)
    assert len(actual) >= 1 + (length > 100)
    for position, label in actual:
        assert parse_tick_label(label.replace(",", ".")) == position
        assert ("." if use_comma else ",") not in label and (label.isascii() or not is_ascii)


@many_examples
@given(st.floats(-100, 100), st.floats(-6, 2), lengths)
def test_log_labels_are_exact(start, span, length):
    for position, label in compute_ticks(LogScale(), 10**start, 10 ** (start + 10**span), length):
        assert parse_tick_label(label) == position


@many_examples
@given(
    st.floats(-20, 10),
    st.floats(0.01, 20),
    st.sampled_from([(0, 1), (0, 100), (-1, 1), (0.1, 7)]),
    lengths,
)
def test_logit_labels_are_exact(start, span, bounds, length):
    scale = Scale.from_options(bounds, "logit")
    for position, label in compute_ticks(
        scale, *scale.to_x(np.array([start, start + span])).tolist(), length
    ):
        assert parse_tick_label(label) == position


@many_examples
@given(st.floats(-100_000, 100_000), st.floats(-6, 5.5), lengths)
def test_date_labels_are_exact(lower, span, length):
    major_label = ""
    for position, label in compute_ticks(
        Scale.from_options(is_date=True), lower, lower + 10**span, length
    ):
        minor_label, _, second_line = label.partition("\n")
        major_label = second_line or major_label
        text = f"{minor_label} {major_label}".strip()
        day_format = "%d " if re.search(r"\d [A-Z]", text) else ""
        month_format = "%b " if re.search("[A-Z]", text) else ""
        time_format = ["", "%H:%M ", "%H:%M:%S "][text.count(":")]
        if "." in text:
            time_format = time_format.replace("%S", "%S.%f")
        timestamp = datetime.strptime(text, f"{time_format}{day_format}{month_format}%Y")
        assert (timestamp - datetime(1970, 1, 1)) / timedelta(1) == pytest.approx(
            position, abs=1e-9, rel=0
        )


def parse_time(text):
    return sum(float(part) / 60**index for index, part in enumerate(text.split(":")))


def parse_weekday(label):
    day, _, time = label.partition("\n")
    return "MonTueWedThuFriSatSun".index(day) / 3 + parse_time(time or "0") / 24


def parse_month(label):
    date = f"1 {label}" if label.isalpha() else label
    timestamp = datetime.strptime(f"{date} 2001", "%d %b %Y")
    return timestamp.timetuple().tm_yday - 1 + 0.25 * (timestamp.month > 2)  # a mean year


@many_examples
@given(
    st.sampled_from(
        [
            ("day", parse_time),
            ("week", parse_weekday),
            ("year", parse_month),
            (360, parse_tick_label),
        ]
    ),
    fractions,
    fractions,
    lengths,
)
def test_periodic_labels_are_exact(case, start, span, length):
    period, parse_label = case
    scale = Scale.from_options(period=period)
    assume(span > 0.01)
    lower = (start - 0.5) * scale.period
    for position, label in compute_ticks(scale, lower, lower + span * scale.period, length):
        period_count = (parse_label(label) - position) / scale.period
        assert period_count == pytest.approx(round(period_count), abs=1e-12)


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("day", "00:00 03:00 06:00 09:00 12:00 15:00 18:00 21:00 24:00"),
        ("week", "Mon Tue Wed Thu Fri Sat Sun Mon"),
        ("year", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Jan"),
        (360, "0° 45° 90° 135° 180° 225° 270° 315° 360°"),
    ],
)
def test_labels_of_a_full_period(period, expected):
    scale = Scale.from_options(period=period)
    assert [label for _, label in compute_ticks(scale, *scale.bounds)] == expected.split()


@given(
    st.floats(-1e4, 1e4),
    st.floats(1, 1e4),
    st.sampled_from([".0f", ".2f", ",", "d", ".0%", "${:,.0f}", "{x:.1f} kg"]),
)
def test_a_format_never_moves_a_tick(lower, span, pattern):
    for position, label in compute_ticks(Scale(), lower, lower + 2 * span, format=pattern):
        assert parse_tick_label(re.sub("[$, kg]", "", label).replace("%", "e-2")) == position


def test_ticks_that_a_format_would_move_are_rejected():
    assert compute_ticks(Scale(), 0, 7, ticks=[np.pi, 9], format=".2f") == [(np.pi, "3.14")]
    with pytest.raises(KdelibError, match="more detail"):
        compute_ticks(Scale(), 0, 2, ticks=[0.5, 1], format=".0f")


def test_dates_accept_a_format():
    actual = compute_ticks(
        Scale.from_options(is_date=True),
        18_200,
        19_000,
        translator=Translator({"Jan": "janv."}),
        format="%b %Y",
    )
    assert actual[0] == (18_262, "janv. 2020")


def test_years_have_no_decimals():
    figure = run_analysis({"x": np.resize([2019, 2020, 2021], 90)}, bandwidth=0.2).figure()
    assert get_ticks(figure.axes[0].xaxis) == {"2019": 2019, "2020": 2020, "2021": 2021}


def test_axis_options_are_applied():
    x = {"label": "Wait", "min": 50, "max": 90, "ticks": [60, 75], "format": "{} min"}
    y = {"label": "Height", "min": 0, "max": 0.1, "format": ".0%"}
    result = run_analysis({"x": WAITING_TIMES}, bandwidth=2)
    (ax,) = result.figure(x=x, y=y).axes
    assert (ax.get_xlabel(), ax.get_xlim(), get_ticks(ax.xaxis)) == (
        "Wait",
        (50, 90),
        {"60 min": 60, "75 min": 75},
    )
    assert (ax.get_ylabel(), ax.get_ylim(), get_ticks(ax.yaxis)["4%"]) == ("Height", (0, 0.1), 0.04)
    assert get_ticks(result.figure("violin", x=x).axes[0].yaxis) == get_ticks(ax.xaxis)
