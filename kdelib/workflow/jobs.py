"""The job function of each rule. Its `JobOutput` may depend only on its arguments."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kdelib.analysis import comparisons, curves
from kdelib.analysis.groups import Groups, split_into_groups, validate_group_styles
from kdelib.analysis.independence import validate_independence
from kdelib.analysis.result import Result
from kdelib.analysis.run import validate_workload
from kdelib.analysis.table_statistics import TableVariable
from kdelib.config.data import Condition
from kdelib.config.figures import CompositeConfig
from kdelib.config.settings import Settings
from kdelib.config.tables import TableConfig
from kdelib.errors import KdelibError, prefix_errors
from kdelib.figures.drawing.palettes import build_color_order
from kdelib.figures.validation import validate_figure_size
from kdelib.io.columns import Columns
from kdelib.io.reading import open_files, read_files
from kdelib.io.unit_columns import find_unit_columns
from kdelib.text import table_formats, tables
from kdelib.text.citations import (
    build_bibliography,
    fill_placeholders,
    format_values_tex,
    format_values_yaml,
)
from kdelib.text.formatting import escape_markdown
from kdelib.text.group_tables import build_group_table
from kdelib.text.methods import describe_methods
from kdelib.text.notes import format_result_notes
from kdelib.text.values import build_named_values, merge_analysis_values
from kdelib.workflow.artifacts import Artifact, JobOutput
from kdelib.workflow.digests import hash_file
from kdelib.workflow.inputs import SourceFingerprint
from kdelib.workflow.serialization import encode_csv, format_report_paragraph, format_report_table

PRECOMPUTE_MOMENTS_THRESHOLD = 1_000_000
"""A sample with more values is saved with its moments, so that no job recomputes them."""
MANUSCRIPT_FILES = ["values.yml", "values.tex", "references.bib"]


class ResultArtifacts(NamedTuple):
    """The settings and artifacts from which a `Result` is loaded."""

    settings: Settings
    groups: Artifact
    densities: list[Artifact]
    comparison: Artifact | None

    def load_result(self) -> Result:
        """Load the artifacts and assemble the `Result`."""
        groups = _load_groups(self.groups)
        estimates = [
            artifact.load().value.replace_samples(groups.samples) for artifact in self.densities
        ]
        comparison = self.comparison.load().value if self.comparison else comparisons.Comparisons()
        return Result(self.settings, groups, estimates, comparison)


class AnalysisSummary(NamedTuple):
    """The value of a `summary` job: named values, citation keys and notes for the terminal."""

    values: dict[str, str]
    citations: list[str]
    notes: list[str]
    public_where: dict[str, Condition]
    """`data.where` for the provenance."""


@lru_cache(maxsize=8)
def _load_groups(artifact: Artifact) -> Groups:
    """Cached, so that the jobs of one process share the samples and their selector results."""
    return artifact.load().value


def run_prepare_job(fingerprints: Sequence[SourceFingerprint], settings: Settings) -> JobOutput:
    """Read the files of `fingerprints`, and return the groups that `settings` defines."""
    return build_prepare_output(read_input_files(fingerprints, [settings])[0], settings)


def read_input_files(
    fingerprints: Sequence[SourceFingerprint], analyses: Sequence[Settings]
) -> list[Columns]:
    """Read the files once, and return the columns of each of `analyses`.

    Raise `KdelibError` if a file no longer matches its entry in `fingerprints`.
    """
    column_tables = read_files(
        [(fingerprint.source, fingerprint.path) for fingerprint in fingerprints],
        [settings.data for settings in analyses],
    )
    for fingerprint in fingerprints:
        if hash_file(fingerprint.path) != fingerprint.sha256:
            raise KdelibError(
                f"{fingerprint.source.name} changed during the run. Run again once it is complete."
            )
    return column_tables


def build_prepare_output(columns: Columns, settings: Settings) -> JobOutput:
    """Split `columns` into groups, and precompute the moments of large samples."""
    groups = split_into_groups(columns, settings)
    if not settings.data.point_masses:  # otherwise estimates smooth only the continuous part
        for sample in groups.samples.values():
            if len(sample.values) > PRECOMPUTE_MOMENTS_THRESHOLD:
                groups.scale.transform_sample(sample).tree.get_moments()
    return JobOutput(groups)


def run_independence_job(
    fingerprints: Sequence[SourceFingerprint], groups_artifact: Artifact, settings: Settings
) -> JobOutput:
    """Raise `KdelibError` if rows are correlated. Read the files only if a name suggests that."""
    groups = _load_groups(groups_artifact)
    if find_unit_columns(groups.header, settings.data):
        (columns,) = read_input_files(fingerprints, [settings])
        files = [(fingerprint.source, fingerprint.path) for fingerprint in fingerprints]
        validate_independence(open_files(files, settings.data), columns, groups, settings.data)
    return JobOutput(None)


def validate_analysis_limits(
    analysis_name: str,
    settings: Settings,
    groups_artifact: Artifact,
    composites: list[CompositeConfig],
) -> None:
    """Raise `KdelibError` if the analysis's tables or one of `composites` exceed a size limit."""
    groups = _load_groups(groups_artifact)
    validate_workload(groups, settings)
    for composite in composites:
        with prefix_errors(f"figure {composite.name!r}"):
            validate_figure_size(composite, {analysis_name: settings}, {analysis_name: groups})


def run_density_job(groups_artifact: Artifact, settings: Settings) -> JobOutput:
    """Fit the single estimator in `settings` to each group, and return the estimate and its CSV."""
    groups = _load_groups(groups_artifact)
    (estimator,) = settings.estimator_specs
    file_name = get_density_file(estimator.name)
    with prefix_errors(file_name):
        estimate = curves.estimate_curves(groups, estimator, settings)
        for curve in estimate.estimated.values():
            curve.precompute(settings.statistics.hdr)
    return JobOutput(
        estimate.replace_samples({}),
        {file_name: encode_csv(tables.build_density_table(groups, estimate))},
    )


def get_density_file(estimator_name: str) -> str:
    """Return the path of an estimator's table, relative to its output directory."""
    return f"densities/{estimator_name}.csv"


def run_compare_job(groups_artifact: Artifact, settings: Settings) -> JobOutput:
    """Return the comparisons between groups that `settings.compare` requests."""
    return JobOutput(comparisons.compare_groups(_load_groups(groups_artifact), settings))


def run_figure_job(
    composite: CompositeConfig,
    result_artifacts: Mapping[str, ResultArtifacts],
    color_artifacts: list[Artifact],
    manuscript_artifact: Artifact | None,
) -> JobOutput:
    """Render `composite`, and return its image files and caption.

    Args:
        composite: The figure to draw.
        result_artifacts: The artifacts of each analysis in its panels, by analysis name.
        color_artifacts: The `prepare` artifacts whose groups share its colors.
        manuscript_artifact: The run's named values, if the caption cites any.
    """
    from kdelib.figures.rendering import render_composite

    groupings = [
        grouping for artifact in color_artifacts for grouping in _load_groups(artifact).groupings
    ]
    results = {name: artifacts.load_result() for name, artifacts in result_artifacts.items()}
    for result in results.values():
        columns = {grouping.column for grouping in result.groups.groupings}
        used_groupings = (grouping for grouping in groupings if grouping.column in columns)
        validate_group_styles(result.settings.groups, used_groupings)
    with prefix_errors(f"figure {composite.name!r}"):
        validate_figure_size(
            composite,
            {name: result.settings for name, result in results.items()},
            {name: result.groups for name, result in results.items()},
        )
        images, caption = render_composite(composite, results, build_color_order(groupings))
        if manuscript_artifact:
            run_values, values_by_analysis = manuscript_artifact.load().value
            # A figure of one analysis may cite its values without the analysis name as a prefix.
            local_values = values_by_analysis[next(iter(results))] if len(results) == 1 else {}
            caption = fill_placeholders(caption, run_values | local_values)
    *image_files, caption_file = get_figure_files(composite)
    files = {name: images[name.rpartition(".")[2]] for name in image_files}
    files[caption_file] = f"{escape_markdown(caption)}\n".encode()
    return JobOutput(None, files, dict.fromkeys(image_files, format_report_paragraph(caption)))


def get_figure_files(composite: CompositeConfig) -> list[str]:
    """Return the relative paths of the images of `composite`, followed by that of its caption."""
    suffixes = (*dict.fromkeys(composite.formats), "caption.md")
    return [f"figures/{composite.name}.{suffix}" for suffix in suffixes]


def run_summary_job(
    result_artifacts: ResultArtifacts, shaded_tails: list[tuple[float, str]]
) -> JobOutput:
    """Return an analysis's `AnalysisSummary`, its summary tables and methods.md.

    Its values include the share in each of `shaded_tails`, the (x, side) that its figures shade.
    """
    result = result_artifacts.load_result()
    builders = _get_table_builders(result_artifacts.settings)
    tables_by_file = {name: build_table(result) for name, build_table in builders.items()}
    paragraph, citations = describe_methods(result)
    files = {name: encode_csv(table) for name, table in tables_by_file.items()}
    captions = {
        name: format_report_table(table)
        for name, table in tables_by_file.items()
        if name != "differences.csv"
    }
    return JobOutput(
        AnalysisSummary(
            build_named_values(result, shaded_tails),
            list(citations),
            format_result_notes(result),
            result.groups.public_where,
        ),
        files | {"methods.md": paragraph.encode()},
        captions | {"methods.md": format_report_paragraph(paragraph)},
    )


def get_summary_files(settings: Settings) -> list[str]:
    """Return the names of the files that the `summary` job produces for `settings`."""
    return [*_get_table_builders(settings), "methods.md"]


def _get_table_builders(settings: Settings) -> dict[str, Callable[[Result], tables.OutputTable]]:
    builders: dict[str, Callable[[Result], tables.OutputTable]] = {
        "summary.csv": tables.build_summary_table,
        "statistics.csv": tables.build_statistics_table,
    }
    if settings.compare:
        builders["comparisons.csv"] = tables.build_comparisons_table
        builders["effects.csv"] = tables.build_effects_table
        builders["overall_tests.csv"] = tables.build_overall_tests_table
        builders["differences.csv"] = tables.build_differences_table
    return builders


def run_table_job(
    config: TableConfig,
    variables: Sequence[tuple[Settings, Artifact, Artifact | None]],
    categories: Sequence[tuple[Settings, Artifact]],
) -> JobOutput:
    """Return the files of a descriptive table, with its `MarkdownTable` as the value.

    Args:
        config: The entry of `tables`.
        variables: Each analysis's settings, its `prepare` artifact, and that without `group`.
        categories: The settings and the `prepare` artifact with each category as `by`.
    """
    table = build_group_table(
        config,
        [
            TableVariable(settings, _load_groups(groups), _load_groups(pooled) if pooled else None)
            for settings, groups, pooled in variables
        ],
        [Result(settings, _load_groups(groups), []) for settings, groups in categories],
    )
    columns = table_formats.build_table_columns(table)
    markdown = table_formats.build_markdown_table(table)
    csv_file, markdown_file, tex_file = get_table_files(config)
    files = {
        csv_file: encode_csv(columns),
        markdown_file: markdown.format_text().encode(),
        tex_file: table_formats.format_table_tex(table, config.name).encode(),
    }
    return JobOutput(markdown, files, {csv_file: format_report_table(columns)})


def get_table_files(config: TableConfig) -> list[str]:
    """Return the relative paths of a descriptive table as CSV, Markdown and LaTeX."""
    return [f"tables/{config.name}.{suffix}" for suffix in ("csv", "md", "tex")]


def run_manuscript_job(summary_artifacts: Mapping[str, Artifact]) -> JobOutput:
    """Merge `summary_artifacts`, keyed by analysis name, into `MANUSCRIPT_FILES`.

    The output's value is the pair (values of the run, values by analysis name).
    """
    summaries: dict[str, AnalysisSummary] = {
        name: artifact.load().value for name, artifact in summary_artifacts.items()
    }
    values_by_analysis = {name: summary.values for name, summary in summaries.items()}
    run_values = merge_analysis_values(values_by_analysis)
    citations = [key for summary in summaries.values() for key in summary.citations]
    texts = [
        format_values_yaml(run_values),
        format_values_tex(run_values),
        build_bibliography(citations),
    ]
    files = dict(zip(MANUSCRIPT_FILES, map(str.encode, texts), strict=True))
    return JobOutput((run_values, values_by_analysis), files)
