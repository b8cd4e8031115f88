import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from pytest import approx
from scipy import stats

import kdelib
from kdelib.analysis.groups import GroupKey

from datasets import DATA_DIRECTORY

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")


def select_rows(result, statistic):
    return result.statistics[result.statistics.statistic == statistic]


def test_group_statistics_match_pandas():
    frame = PENGUINS.dropna()
    requested = {"quantiles": [0.9, 0.5], "below": 3500}
    result = kdelib.analyse(frame, "body_mass_g", group="species", by="sex", statistics=requested)
    assert ",".join(result.statistics) == "statistic,at,value,lower,upper,estimate,group,by"
    for (species, sex), mass in frame.groupby(["species", "sex"]).body_mass_g:
        rows = result.statistics.query(f"group == '{species}' and by == '{sex}'")[:8]
        assert rows.statistic.tolist() == ["n", "mean", "sd", *["quantile"] * 4, "share_below"]
        assert rows["at"][3:].tolist() == [0.25, 0.5, 0.75, 0.9, 3500]
        quantiles = mass.quantile([0.25, 0.5, 0.75, 0.9])
        expected = [len(mass), mass.mean(), mass.std(), *quantiles, (mass < 3500).mean()]
        assert rows.value.tolist() == approx(expected)
        assert rows.estimate.isna().all()


@pytest.mark.parametrize(("band", "level"), [(False, 0.95), ({"level": 0.8}, 0.8)])
def test_limits_use_the_band_level(band, level):
    mean = select_rows(kdelib.analyse(PENGUINS, "body_mass_g", band=band), "mean").iloc[0]
    expected = stats.ttest_1samp(PENGUINS.body_mass_g.dropna(), 0).confidence_interval(level)
    assert (mean.lower, mean.upper) == approx(tuple(expected))


def test_mode_and_hdr_rows_come_from_the_estimate():
    probabilities = (np.arange(500) + 0.5) / 500
    values = np.concatenate([stats.norm.ppf(probabilities, mean) for mean in (0, 10)])
    result = kdelib.analyse({"x": values}, "x", bandwidth=0.75, statistics={"hdr": 0.9})
    modes = select_rows(result, "mode")
    regions = select_rows(result, "hdr")
    assert {*modes.estimate, *regions.estimate} == {"gaussian_0.75"}
    assert modes["at"].tolist() == approx([0, 10], abs=1e-3)
    assert modes.value.tolist() == approx([stats.norm.pdf(0, 0, 1.25) / 2] * 2, rel=1e-3)
    assert regions["at"].tolist() == [0.9, 0.9]
    assert regions.lower.tolist() == approx([-2.056, 7.944], abs=0.01)
    assert regions.upper.tolist() == approx([2.056, 12.056], abs=0.01)


def test_point_mass_of_one_group_is_reported_for_all_groups():
    tips = np.random.default_rng(0).gamma(3, size=400)
    tips[:72] = 0
    result = kdelib.analyse(
        {"tip": tips, "paid": ["cash"] * 200 + ["card"] * 200}, "tip", group="paid"
    )
    point_masses = select_rows(result, "point_mass").set_index("group")
    assert point_masses.value.to_dict() == {"cash": 0.36, "card": 0}
    assert point_masses["at"].tolist() == [0, 0]
    limits = stats.binomtest(72, 200).proportion_ci(method="wilson")
    assert (point_masses.lower["cash"], point_masses.upper["cash"]) == approx(tuple(limits))


def test_empty_group_has_only_an_n_row():
    frame = {"x": [1, 2, 4, None], "g": list("aaab")}
    table = kdelib.analyse(frame, "x", group="g", bandwidth=1).statistics
    assert table[table.group == "b"][["statistic", "value"]].to_numpy().tolist() == [["n", 0]]


def test_periodic_data_has_circular_statistics_and_no_quartiles():
    angles = {"x": [-10, 355, 0, 5, 370]}
    result = kdelib.analyse(angles, "x", period=360, bandwidth=9, statistics={"below": 180})
    mean = select_rows(result, "mean").iloc[0]
    assert min(mean.value, 360 - mean.value) == approx(0, abs=1e-9)
    assert mean.lower == approx(360 - mean.upper)
    assert select_rows(result, "sd").value.item() == approx(50**0.5, rel=0.01)
    assert select_rows(result, "share_below").value.item() == 0.6
    assert select_rows(result, "quantile").empty
    assert result.plot_statistics.compute_box_statistics(GroupKey())[2:] == (None, None)
    with pytest.raises(kdelib.KdelibError, match="400 is outside the period"):
        _ = kdelib.analyse(angles, "x", period=360, statistics={"below": 400}).statistics


def test_date_statistics_are_iso_dates():
    days = pd.DataFrame({"day": pd.date_range("2020-02-25", periods=9)})
    result = kdelib.analyse(days, "day", bandwidth=2, statistics={"below": "2020-02-28"})
    assert select_rows(result, "mean").value.item() == "2020-02-29"
    assert select_rows(result, "quantile").value.tolist() == [
        "2020-02-27",
        "2020-02-29",
        "2020-03-02",
    ]
    assert select_rows(result, "sd").value.item() == approx(7.5**0.5)
    below = select_rows(result, "share_below").iloc[0]
    assert (below["at"], below.value) == ("2020-02-28", 1 / 3)


@pytest.mark.parametrize("transform", [None, "log"])
def test_box_statistics_match_matplotlib(transform):
    values = np.random.default_rng(3).lognormal(size=401)
    result = kdelib.analyse({"x": values}, "x", bandwidth=1, transform=transform)
    forward = np.log if transform else np.array
    inverse = np.exp if transform else np.array
    (expected,) = boxplot_stats(forward(values))
    actual = result.plot_statistics.compute_box_statistics(GroupKey())
    assert actual[:2] == (401, approx(values.mean()))
    assert actual.quartiles == approx(inverse([expected["q1"], expected["med"], expected["q3"]]))
    assert actual.whiskers == approx(inverse([expected["whislo"], expected["whishi"]]))
    median = actual.quartiles[1]
    assert result.plot_statistics.compute_tail_fraction(GroupKey(), median, "below") == 200 / 401
    assert result.plot_statistics.compute_tail_fraction(GroupKey(), 2, "above") == np.mean(
        values > 2
    )
