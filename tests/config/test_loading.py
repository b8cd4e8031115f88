import json

import jsonschema
import pytest
import yaml

from kdelib import KdelibError
from kdelib.config.loading import load_config
from kdelib.figures.validation import validate_figures
from kdelib.workflow.scaffold import TEMPLATE_DIRECTORY
from scripts.gallery import CONFIGS
from scripts.reference import generate_files

from datasets import REPOSITORY_ROOT

DATA_YAML = "data: {source: geyser, column: waiting}\n"
ESTIMATES_YAML = "estimates: [{kernel: gaussian, bandwidth: 1}]\n"
VALID_YAML = DATA_YAML + ESTIMATES_YAML


@pytest.fixture
def load_yaml(tmp_path):
    """Return a function that loads a config from YAML text and overrides."""

    def load_yaml(text, **overrides):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        return load_config([tmp_path / "config.yaml"], overrides, validate_figures)

    return load_yaml


def build_estimate_yaml(entry):
    """Return a config whose second estimate has the keys in `entry`."""
    return f"{DATA_YAML}estimates:\n  - {{kernel: cosine, bandwidth: 1}}\n  - {{{entry}}}\n"


def test_yaml_scalars_are_parsed_by_field_type(load_yaml):
    config = load_yaml(
        "data: {source: a.csv, column: no, group: 010, bounds: [0, .inf], label: }\n"
        "estimates: {kernel: [Gaussian, UNIFORM], bandwidth: [1e-3, 2.0, 2, SJ], adjust: 1}\n"
        "band:\n"
        "figures: {kind: CDF, formats: PNG, width: 8.5 cm}\n",
        grid={"points": "20"},
    )
    assert (config.data.column, config.data.group, config.data.bounds) == ("no", "010", [0, None])
    assert [spec.name for spec in config.estimator_specs[:4]] == [
        "gaussian_0.001",
        "gaussian_2",
        "gaussian_sj",
        "uniform_0.001",
    ]
    assert (config.band.level, config.figures[0].width, config.grid.points) == (0.95, 85, 20)
    assert (
        load_yaml(build_estimate_yaml("kernel: gaussian, bandwidth: sj, adjust: .5"))
        .estimator_specs[1]
        .name
        == "gaussian_sj_x0.5"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            build_estimate_yaml("kernel: gausian, bandwidth: 1"),
            r"estimates\[2\].kernel: 'gausian'.*mean 'gaussian'.*tricube",
        ),
        (
            build_estimate_yaml("kernel: gaussian, bandwith: 1"),
            r"\[2\].bandwith: unknown key.*mean 'bandwidth'",
        ),
        *(
            (
                build_estimate_yaml(f"kernel: gaussian, bandwidth: {bandwidth}"),
                f"bandwidth: {expected_text}.*above 0",
            )
            for bandwidth, expected_text in [
                (0, 0),
                (-1, -1),
                (".nan", "nan"),
                ("1:30", "'1:30'"),
                ("yes", "'yes'"),
            ]
        ),
        (build_estimate_yaml("kernel: gaussian, bandwidth: 0,5"), "decimal point"),
        (build_estimate_yaml("kernel: auto, bandwidth: 2"), "bandwidth: auto chooses its own"),
        (VALID_YAML + DATA_YAML, "line 3: the key 'data' is given twice"),
        (VALID_YAML + "grid: {min: 5, max: 1}", "grid: min .5. must be below max"),
        (VALID_YAML + "grid: {points: 1e9}", "grid.points: '1e9' is not allowed"),
        (VALID_YAML + "grid: 5", "grid: '5' is not allowed"),
        (VALID_YAML + "band: {level: 95}", "band.level: 95"),
        (VALID_YAML + "figures: [{kind: cdf}, {kind: cdf}]", "two are named 'cdf'"),
        (VALID_YAML + "figures: [{kind: cdf, name: ../x}]", "name: '../x' is not allowed"),
        (VALID_YAML + "figures: [{kind: cdf, width: 85}]", "85mm"),
        (VALID_YAML + "figures: [{kind: cdf, width: 5000mm}]", "pixels"),
        (VALID_YAML + "figures: [{kind: cdf, palette: colorblnd}]", "mean 'colorblind'"),
        (VALID_YAML + "figures: [{kind: cdf, estimates: gaussian_2}]", "mean 'gaussian_1'"),
        (VALID_YAML + "analyses: {../up: {}}", "'../up' is not allowed"),
        (VALID_YAML + "analyses: {summary.csv: {grid: {mn: 1}}}", "mean 'min'"),
        (VALID_YAML + "output: '{x}'", "output: '{x}' is not allowed"),
        (ESTIMATES_YAML + "data: {source: geyser, column: a, weights: w}", "weight_type"),
        (ESTIMATES_YAML + "data: {source: geyser, column: a, bounds: [1]}", "data.bounds"),
        (ESTIMATES_YAML + "data: {source: geyser, column: a, encoding: klingon}", "data.encoding"),
        (
            ESTIMATES_YAML + "analyses: {a: {data: {source: geyser}}}",
            "analyses.a.data.column.*required",
        ),
        (ESTIMATES_YAML + "data: 'http://me:secret@host/a.csv'", "data: this is not allowed"),
        (
            ESTIMATES_YAML + "data: {source: 'http://me:secret/@host/a', column: a}",
            "not a valid http",
        ),
        (
            ESTIMATES_YAML + "data: {source: 'http:/me:secret@host/a', column: a}",
            "not a valid http",
        ),
        (
            ESTIMATES_YAML + "data: {source: 'http://me:1#secret@host/a', column: a}",
            "not a valid http",
        ),
        (ESTIMATES_YAML + "data:\n  source: http://me:secret@host/a: b", "line 3"),
        (ESTIMATES_YAML + "data: {source: http://host/a?token=secret, column: a}", "line 2"),
        (ESTIMATES_YAML + "data: {source: 'me:secret@host/a.csv', column: a}", "not a valid http"),
        (ESTIMATES_YAML + "data: {source: http://me:a,secret@host/a.csv, column: a}", "in quotes"),
        ("", "data.source: this key is required"),
        ("- a", "must hold keys"),
        pytest.param(VALID_YAML + "#" * 1_000_000, "bytes in a config", id="size"),
        pytest.param("a: " + "[" * 5000, "levels of nesting", id="depth"),
        pytest.param(
            "a0: &a0 [x, x]\n"
            + "".join(
                f"a{depth + 1}: &a{depth + 1} [*a{depth}, *a{depth}]\n" for depth in range(60)
            ),
            "aliases expanded",
            id="aliases",
        ),
        pytest.param(
            build_estimate_yaml(f"kernel: [gaussian, cosine], bandwidth: {list(range(1, 2600))}"),
            "5,000 kernel/bandwidth pairs",
            id="pairs",
        ),
    ],
)
def test_invalid_config_raises_one_line_error_without_secrets(load_yaml, text, message):
    with pytest.raises(KdelibError, match=message) as error_info:
        load_yaml(text)
    assert "\n" not in str(error_info.value)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    ("estimates", "expected_names", "expected_kind"),
    [
        ("", ["auto"], "density"),
        ("estimates: AUTO", ["auto"], "density"),
        ("estimates: {kernel: cosine}", ["cosine_sj"], "kernels"),
        ("estimates: {bandwidth: 2, shared: true}", ["gaussian_2_shared"], "kernels"),
        (
            "estimates: [auto, {adjust: 2}, {kernel: cosine}]",
            ["auto", "auto_x2", "cosine_sj"],
            "density",
        ),
    ],
)
def test_omitted_estimate_and_figure_keys_use_defaults(
    load_yaml, estimates, expected_names, expected_kind
):
    (settings,) = load_yaml(DATA_YAML + estimates).resolve_analyses().values()
    assert [spec.name for spec in settings.estimator_specs] == expected_names
    assert [figure.kind for figure in settings.figures] == [expected_kind]


def test_analysis_overrides_top_level_keys(load_yaml):
    analyses = load_yaml(
        "data: {source: a.csv, column: x, label: The x, group: g}\ngrid: {min: 0, max: 9}\n"
        + ESTIMATES_YAML
        + "analyses:\n  same:\n  other: {data: {column: y}, grid: {max: 5}}\n"
        "  apart: {data: {source: b.csv, column: z}}\n"
    ).resolve_analyses()
    actual = {
        name: (settings.data.source, settings.data.label, settings.data.group, settings.grid.min)
        for name, settings in analyses.items()
    }
    assert actual == {
        "same": ("a.csv", "The x", "g", 0),
        "other": ("a.csv", None, "g", None),
        "apart": ("b.csv", None, None, 0),
    }


@pytest.mark.slow
def test_schema_and_reference_are_up_to_date():
    expected = generate_files()
    actual = {path: path.read_text(encoding="utf-8") for path in expected}
    assert actual == expected, "run `make docs`"


@pytest.mark.slow
def test_schema_accepts_examples_and_rejects_typo():
    schema = json.loads((TEMPLATE_DIRECTORY / "config.schema.json").read_bytes())
    for path in [REPOSITORY_ROOT / "config.yaml", *CONFIGS]:
        jsonschema.validate(yaml.safe_load(path.read_bytes()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            yaml.safe_load(build_estimate_yaml("kernel: gausian, bandwidth: 1")), schema
        )


def test_override_preserves_sibling_keys(load_yaml):
    config = load_yaml(VALID_YAML + "grid: {min: 40, points: 5}", grid={"points": 9})
    assert (config.grid.min, config.grid.points) == (40, 9)


@pytest.mark.parametrize("names", [("Wait", "wait"), ("wait", "Wait")])
def test_analysis_names_differing_only_in_case_are_rejected(load_yaml, names):
    with pytest.raises(KdelibError, match=f"two are named '{names[1]}'"):
        load_yaml(VALID_YAML, analyses={name: {} for name in names})
