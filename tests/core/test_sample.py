import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kdelib
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.samples.observations import sort_and_merge_ties
from kdelib.labels import group_indices_by_key

from datasets import WAITING_TIMES, geyser

float_lists = st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0, 1 + 2e-16]), min_size=1)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, None, 4, 7],
        (1, Decimal(2), np.nan, 4, 7),
        pd.Series([1, 2, pd.NA, 4, 7], dtype="Int64", index=list("edcba")),
        pd.Series([1, 2, pd.NA, 4, 7], dtype=object),
        np.ma.masked_equal([1, 2, -99, 4, 7], -99),
        np.ma.array([1, 2, -99, 4, 7], object, mask=[0, 0, 1, 0, 0]),
        np.ma.array([1, 2, "lost", 4, 7], object, mask=[0, 0, 1, 0, 0]),
        np.ma.masked_equal([1, 2, 2**62, 4, 7], 2**62),
    ],
)
def test_missing_values_are_counted_and_reported(values):
    with pytest.warns(kdelib.KdelibWarning, match="1 row with a missing value"):
        sample = kdelib.kde(values, bandwidth=0.1).sample
    assert (sample.n, sample.n_missing, list(sample.values)) == (4, 1, [1, 2, 4, 7])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, None, np.inf],), "row 3: inf"),
        (([1, "two", 3],), "row 2: 'two'"),
        (([datetime.date(2020, 1, 1)],), "days since"),
        ((pd.Series(pd.date_range("2020", periods=3)),), "dates or times"),
        ((np.arange(3) + 1_700_000_000_000_000_000,), "merge distinct values"),
        ((pd.Series([None, 1_700_000_000_000_000_001], dtype="Int64"),), "row 2.*merge distinct"),
        (([2**60 + 1, np.nan],), "row 1.*merge distinct"),
        (([[1, 2], [3, 4]],), "1-D"),
        (([],), "no values"),
        (([1, 2], [1, -1], "sampling"), "row 2: the weight is -1"),
        (([1, 2], [0, 0], "sampling"), "no values"),
        (([1, 2], [0.5, 0.5], "frequency"), "row 1.*whole counts"),
        (([1, 2], [1], "frequency"), "2 values but 1 weights"),
        (([1, 2], [1, 1]), "need a weight_type"),
    ],
)
def test_invalid_input_raises_with_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        kdelib.Sample(*arguments)


@given(float_lists, st.floats(0, 1))
def test_quantile_matches_numpy(values, p):
    assert kdelib.Sample(values).quantile(p) == pytest.approx(np.quantile(values, p), abs=1e-6)


@given(float_lists)
def test_sorting_keeps_each_weight_with_its_value(values):
    values = np.array(values)
    weights = np.arange(1.0, len(values) + 1)
    sorted_values, merged_weights, _ = sort_and_merge_ties(values, weights)
    assert list(sorted_values) == sorted(set(values))
    assert list(merged_weights) == [weights[values == value].sum() for value in sorted_values]


def compute_all_outputs(sample, selector):
    estimate = kdelib.kde(sample, "biweight", selector)
    return np.concatenate(
        [[estimate.h], estimate.x, estimate.cdf, *estimate.band(), estimate.modes]
    )


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.filterwarnings("ignore:.*too large for the band")
def test_weights_apply_to_all_outputs(selector):
    expected = compute_all_outputs(WAITING_TIMES, selector)
    values, counts = np.unique(WAITING_TIMES, return_counts=True)
    assert np.array_equal(
        compute_all_outputs(kdelib.Sample(values, counts, "frequency"), selector), expected
    )
    padded = kdelib.Sample([*WAITING_TIMES, 1e6, np.nan], [*np.full(272, 0.37), 0, 0], "sampling")
    assert compute_all_outputs(padded, selector) == pytest.approx(expected, rel=1e-6)
    assert (padded.n, padded.n_missing) == (272, 0)


def test_sampling_weights_use_the_effective_n():
    weights = np.tile([1.0, 3.0], 136)
    sample = kdelib.Sample(WAITING_TIMES, weights, "sampling")
    assert sample.n_effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    repeated = kdelib.Sample(WAITING_TIMES, weights, "frequency")
    ratio = kdelib.select_bandwidth(sample, "scott") / kdelib.select_bandwidth(repeated, "scott")
    assert ratio == pytest.approx((544 / sample.n_effective) ** 0.2, rel=0.005)


def test_by_group_returns_one_sample_per_group():
    samples = kdelib.Sample.by_group(geyser.waiting, geyser.kind)
    assert {name: sample.n for name, sample in samples.items()} == dict(geyser.kind.value_counts())
    names = ["day 10", None, "day 9", "None", "a", "c"]
    with pytest.warns(kdelib.KdelibWarning, match="group 'c' has no values"):
        samples = kdelib.Sample.by_group([0, 1, 2, 3, 4, None], names)
    assert list(samples) == ["day 9", "day 10", "None", "a", "(blank)"]


def test_empty_sample_error_is_picklable():
    with pytest.raises(kdelib.KdelibError) as error_info:
        kdelib.kde([np.nan] * 3)
    copy = pickle.loads(pickle.dumps(error_info.value))
    assert (type(copy), copy.n_missing) == (type(error_info.value), 3)
    assert "no values to smooth (3 missing)" in str(copy)


@given(st.lists(st.integers(0, 4) | st.sampled_from([255, 256, 700])), st.integers(0, 2))
def test_group_indices_by_key_preserves_row_order(codes, unused_count):
    code_count = max(codes, default=-1) + 1 + unused_count
    actual = group_indices_by_key(np.array(codes, np.intp), range(code_count))
    expected = {
        code: [row for row, row_code in enumerate(codes) if row_code == code] for code in codes
    }
    assert {code: rows.tolist() for code, rows in actual.items()} == expected


@pytest.mark.parametrize(
    ("groups", "expected_labels"),
    [
        (np.array([0.1, np.nan, 0.1, 2, np.nan], np.float32), ["0.1", "2.0", "(blank)"]),
        (pd.Series([7, None, 7, 12, None], dtype="Int64"), ["7", "12", "(blank)"]),
        (pd.Series(["b", None, "b", "a", None], dtype="category"), ["b", "a", "(blank)"]),
        (np.array(["b", "", " b", "a", " "]), ["b", "a", "(blank)"]),
        (iter(["b", None, "b ", "a", np.nan]), ["b", "a", "(blank)"]),
    ],
)
def test_by_group_accepts_any_column_type(groups, expected_labels):
    samples = kdelib.Sample.by_group([1, 2, 3, 4, 5], groups)
    assert list(samples) == expected_labels
    assert [sample.values.tolist() for sample in samples.values()] == [[1, 3], [4], [2, 5]]


def test_by_group_rejects_two_dimensional_groups():
    with pytest.raises(kdelib.KdelibError, match="1-D sequence of names"):
        kdelib.Sample.by_group([1, 2], np.ones((2, 2)))
