"""The plan of a run: from config files to its output directories and its graph of jobs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from kdelib.analysis.independence import needs_independence_check
from kdelib.analysis.table_statistics import build_pooled_settings
from kdelib.config.data import STACKED_COLUMN, DataConfig
from kdelib.config.figures import CompositeConfig
from kdelib.config.loading import load_config
from kdelib.config.section import Stage, add_key_path
from kdelib.config.settings import Config, GridConfig, Settings
from kdelib.config.tables import TableConfig
from kdelib.errors import KdelibError
from kdelib.figures.validation import needs_comparisons, validate_figures
from kdelib.io.reading import validate_sources
from kdelib.io.sources.location import resolve_sources
from kdelib.text.citations import has_placeholders
from kdelib.text.report import REPORT_FILE
from kdelib.workflow import jobs
from kdelib.workflow.artifacts import (
    Artifact,
    Job,
    JobOutput,
    sanitize_wildcard,
    sort_topologically,
)
from kdelib.workflow.digests import compute_code_digest, compute_digest
from kdelib.workflow.inputs import InputFile, SourceFingerprint
from kdelib.workflow.job_settings import build_job_settings, redact_source
from kdelib.workflow.manifest import PROVENANCE_FILE, find_published_paths, find_recorded_files

CACHE_ROOT = Path(".kdelib")
JOB_FUNCTIONS: dict[str, Callable[..., JobOutput]] = {
    "prepare": jobs.run_prepare_job,
    "independence": jobs.run_independence_job,
    "density": jobs.run_density_job,
    "compare": jobs.run_compare_job,
    "figure": jobs.run_figure_job,
    "summary": jobs.run_summary_job,
    "table": jobs.run_table_job,
    "manuscript": jobs.run_manuscript_job,
}
"""By rule name, which is also the name of the rule's subdirectory in the cache."""


class Output(NamedTuple):
    """The files that one job contributes to an output directory."""

    files: list[str]
    """Paths relative to the directory. They are known before any source is fetched."""
    build_job: Callable[[], Job]
    labels: Mapping[str, str] = {}
    """What the HTML report says of the files, besides their analysis and names."""


@dataclass(eq=False)
class OutputDirectory:
    """The directory of one analysis, or the results directory itself, which is named ""."""

    name: str
    path: Path
    outputs: list[Output]

    @property
    def files(self) -> list[str]:
        """The path of every file, relative to `path`."""
        names = [name for output in self.outputs for name in output.files]
        return [*names, REPORT_FILE, PROVENANCE_FILE] if self.is_root else [*names, PROVENANCE_FILE]

    @property
    def is_root(self) -> bool:
        """Whether this is the results directory itself."""
        return not self.name


class Plan:
    """The output directories and jobs of `config`. A job is built when it is first requested.

    `cache_directory` defaults to a subdirectory of `CACHE_ROOT` for the config's `output`.
    """

    def __init__(self, config: Config, cache_directory: Path | None = None) -> None:
        self.config = config
        self.analyses = config.resolve_analyses()
        self.results_directory = Path(config.output).expanduser()
        output_digest = compute_digest(self.results_directory.as_posix())
        self.cache_directory = cache_directory or CACHE_ROOT / output_digest
        self.inputs: dict[str, InputFile] = {}
        self.inputs_by_analysis = {name: self._register_inputs(name) for name in self.analyses}
        self.composites = {
            name: [figure.to_composite(name) for figure in settings.figures]
            for name, settings in self.analyses.items()
        }
        """The figures of each output directory, by its name."""
        self.composites[""] = self.composites.get("", []) + config.composites
        self._registered_jobs: dict[str, Job] = {}
        self.get_fingerprints = cache(self._compute_fingerprints)
        self.get_prepare_job = cache(self._build_prepare_job)
        self.get_density_jobs = cache(self._build_density_jobs)
        self.get_output_jobs = cache(self._build_output_jobs)
        self.directories = {
            name: OutputDirectory(name, self.results_directory / name, [*self._list_outputs(name)])
            for name in self.composites
        }
        self.output_paths = [
            directory.path / name
            for directory in self.directories.values()
            for name in directory.files
        ]

    def _list_outputs(self, directory_name: str) -> Iterator[Output]:
        """Yield everything that is published in the directory `directory_name`."""
        name = directory_name
        for composite in self.composites[name]:
            build_job = partial(self._build_figure_job, composite)
            yield Output(jobs.get_figure_files(composite), build_job)
        if settings := self.analyses.get(name):
            for estimator in settings.estimator_specs:
                yield Output(
                    [jobs.get_density_file(estimator.name)],
                    partial(self._get_density_job, name, estimator.name),
                    {"kernel": estimator.kernel, "bandwidth": estimator.bandwidth_name},
                )
            yield Output(jobs.get_summary_files(settings), partial(self.build_summary_job, name))
        if not name:
            for table in self.config.tables:
                yield Output(jobs.get_table_files(table), partial(self._build_table_job, table))
            yield Output(jobs.MANUSCRIPT_FILES, lambda: self._manuscript_job)

    def _build_output_jobs(self, directory_name: str) -> list[Job]:
        """Return the jobs whose artifacts hold the files of an output directory."""
        return [output.build_job() for output in self.directories[directory_name].outputs]

    @cached_property
    def output_jobs(self) -> list[Job]:
        """The jobs of all output directories. Every download must have been fetched."""
        return [job for name in self.directories for job in self.get_output_jobs(name)]

    @cached_property
    def jobs_by_digest(self) -> dict[str, Job]:
        """`output_jobs` and their dependencies by digest, dependencies first."""
        return {job.artifact.identity: job for job in sort_topologically(self.output_jobs)}

    @cached_property
    def _recorded_files(self) -> list[tuple[Path, str]]:
        """The (path, SHA-256) of the files that earlier runs wrote in the results directory."""
        return find_recorded_files(self.results_directory, self.cache_directory, self.analyses)

    def get_analysis_label(self, analysis_name: str) -> str:
        """Return `analysis_name`, or the column of the only analysis, which has no name."""
        return analysis_name or "+".join(self.analyses[analysis_name].data.columns)

    def _register_inputs(self, analysis_name: str) -> list[InputFile]:
        """Add the analysis's sources to `inputs`, and return their entries."""
        data = self.analyses[analysis_name].data
        input_files = []
        for source in resolve_sources(data, self._find_excluded_paths(data)):
            input_file = InputFile(source, self.cache_directory, self.results_directory)
            input_file = self.inputs.setdefault(input_file.key, input_file)
            if data.sha256:
                input_file.expected_hashes.add(data.sha256)
            input_files.append(input_file)
        return input_files

    def _find_excluded_paths(self, data: DataConfig) -> list[Path]:
        """Return the results that a pattern must not match: with `**`, those of any output."""
        paths = [path for path, _ in self._recorded_files]
        if any("**" in location for location in data.sources):
            paths += find_published_paths(self.cache_directory.parent)
        return paths

    def _find_analyses_sharing_colors(self, composite: CompositeConfig) -> list[str]:
        """Return the analyses of `composite`, and one per set of rows that its columns group."""
        drawn_names = list(dict.fromkeys(panel.analysis for panel in composite.panels))
        columns = {
            column
            for name in drawn_names
            for column in _find_grouping_columns(self.analyses[name].data)
        }
        names_by_digest: dict[str, str] = {}
        for name, settings in self.analyses.items():
            if columns & _find_grouping_columns(settings.data):
                digest = _compute_rows_digest(settings.data)
                if digest not in names_by_digest or (
                    name in drawn_names and names_by_digest[digest] not in drawn_names
                ):
                    names_by_digest[digest] = name
        return list(dict.fromkeys([*names_by_digest.values(), *drawn_names]))

    def _register_job(
        self,
        rule: str,
        analysis_names: Sequence[str],
        dependencies: Iterable[Job | None],
        detail: str = "",
        **arguments: Any,
    ) -> Job:
        """Return the job of `rule` with `arguments`. Jobs with equal digests are one object.

        Its artifact is named by `analysis_names`, `detail` and the digest, as in the Snakefile.
        """
        digest = compute_digest(compute_code_digest(rule == "figure"), rule, arguments)
        label = sanitize_wildcard("+".join(map(self.get_analysis_label, analysis_names)))
        path = self.cache_directory / rule / ".".join(filter(None, [label, detail, digest]))
        analysis_name = analysis_names[0] if len(analysis_names) == 1 else ""
        function = partial(JOB_FUNCTIONS[rule], **arguments)
        job = Job(rule, Artifact(path), analysis_name, function, list(filter(None, dependencies)))
        return self._registered_jobs.setdefault(digest, job)

    def _compute_fingerprints(self, analysis_name: str) -> list[SourceFingerprint]:
        format_name = self.analyses[analysis_name].data.format
        input_files = self.inputs_by_analysis[analysis_name]
        return [input_file.compute_fingerprint(format_name) for input_file in input_files]

    def _build_prepare_job(self, analysis_name: str, variant: Settings | None = None) -> Job:
        """Return the analysis's `prepare` job, or that of a `variant` with other groupings."""
        return self._register_job(
            "prepare",
            [analysis_name],
            [],
            fingerprints=self.get_fingerprints(analysis_name),
            settings=build_job_settings(variant or self.analyses[analysis_name], Stage.SAMPLES),
        )

    def _build_independence_job(self, analysis_name: str, settings: Settings) -> Job | None:
        """Return the check that a job with `settings` waits for. It changes no other digest."""
        if not needs_independence_check(settings):
            return None
        prepare_job = self.get_prepare_job(analysis_name)
        return self._register_job(
            "independence",
            [analysis_name],
            [prepare_job],
            groups_artifact=prepare_job.artifact,
            **prepare_job.arguments,
        )

    def _build_density_jobs(self, analysis_name: str) -> dict[str, Job]:
        """Return the analysis's `density` jobs, by estimator name."""
        settings = self.analyses[analysis_name]
        prepare_job = self.get_prepare_job(analysis_name)
        composites = self.composites[""] + (self.composites[analysis_name] if analysis_name else [])
        restricted_composites = [
            composite.model_copy(update={"panels": panels})
            for composite in composites
            if (panels := [panel for panel in composite.panels if panel.analysis == analysis_name])
        ]
        validate_limits = partial(
            jobs.validate_analysis_limits,
            analysis_name,
            redact_source(settings),
            prepare_job.artifact,
            restricted_composites,
        )
        density_jobs = {}
        for estimator in settings.estimator_specs:
            job_settings = build_job_settings(settings, Stage.DENSITY, [estimator])
            job = self._register_job(
                "density",
                [analysis_name],
                [prepare_job, self._build_independence_job(analysis_name, job_settings)],
                f"{estimator.kernel}_{estimator.bandwidth_name}",
                groups_artifact=prepare_job.artifact,
                settings=job_settings,
            )
            job.validate_limits = validate_limits
            density_jobs[estimator.name] = job
        return density_jobs

    def _get_density_job(self, analysis_name: str, estimator_name: str) -> Job:
        return self.get_density_jobs(analysis_name)[estimator_name]

    def _build_compare_job(self, analysis_name: str) -> Job | None:
        settings = build_job_settings(self.analyses[analysis_name], Stage.COMPARISON)
        if not settings.compare:
            return None
        prepare_job = self.get_prepare_job(analysis_name)
        return self._register_job(
            "compare",
            [analysis_name],
            [prepare_job, self._build_independence_job(analysis_name, settings)],
            groups_artifact=prepare_job.artifact,
            settings=settings,
        )

    def _collect_result_artifacts(
        self, analysis_name: str, settings: Settings, include_comparison: bool
    ) -> tuple[jobs.ResultArtifacts, list[Job | None]]:
        """Return the artifacts of the `Result` for `settings`, and the jobs that write them."""
        prepare_job = self.get_prepare_job(analysis_name)
        compare_job = self._build_compare_job(analysis_name) if include_comparison else None
        density_jobs = [
            self._get_density_job(analysis_name, estimator.name)
            for estimator in settings.estimator_specs
        ]
        artifacts = jobs.ResultArtifacts(
            settings,
            prepare_job.artifact,
            [job.artifact for job in density_jobs],
            compare_job.artifact if compare_job else None,
        )
        return artifacts, [prepare_job, *density_jobs, compare_job]

    def build_summary_job(self, analysis_name: str) -> Job:
        """Return the `summary` job of the analysis `analysis_name`."""
        settings = build_job_settings(self.analyses[analysis_name], Stage.DISPLAY)
        artifacts, dependencies = self._collect_result_artifacts(
            analysis_name, settings, include_comparison=True
        )
        shaded_tails = {
            tail
            for composites in self.composites.values()
            for composite in composites
            for panel in composite.panels
            if panel.analysis == analysis_name
            for tail in panel.shaded_tails
        }
        return self._register_job(
            "summary",
            [analysis_name],
            dependencies,
            result_artifacts=artifacts,
            shaded_tails=sorted(shaded_tails),
        )

    def _build_figure_job(self, composite: CompositeConfig) -> Job:
        result_artifacts = {}
        dependencies = []
        for name in dict.fromkeys(panel.analysis for panel in composite.panels):
            settings = self.analyses[name]
            panels = [panel for panel in composite.panels if panel.analysis == name]
            selected = {
                estimator
                for panel in panels
                for estimator in panel.select_specs(settings.estimator_specs)
            }
            estimators = [
                estimator for estimator in settings.estimator_specs if estimator in selected
            ]
            result_artifacts[name], result_jobs = self._collect_result_artifacts(
                name,
                build_job_settings(settings, Stage.DISPLAY, estimators),
                include_comparison=any(map(needs_comparisons, panels)),
            )
            dependencies += result_jobs
        color_jobs = list(map(self.get_prepare_job, self._find_analyses_sharing_colors(composite)))
        manuscript_job = self._manuscript_job if has_placeholders(composite.caption or "") else None
        return self._register_job(
            "figure",
            list(result_artifacts),
            [*dependencies, *color_jobs, manuscript_job],
            sanitize_wildcard(composite.name or ""),
            composite=composite,
            result_artifacts=result_artifacts,
            color_artifacts=[job.artifact for job in color_jobs],
            manuscript_artifact=manuscript_job.artifact if manuscript_job else None,
        )

    def _build_table_job(self, table: TableConfig) -> Job:
        """Return the job of `table`. It reads only samples, so `estimates` does not affect it."""
        names = list(dict.fromkeys(table.analyses or self.analyses))
        dependencies = []

        def add_prepare_job(name: str, settings: Settings) -> Artifact:
            dependencies.append(self._build_prepare_job(name, settings))
            return dependencies[-1].artifact

        variables = []
        for name in names:
            settings = build_job_settings(self.analyses[name], Stage.DISPLAY, estimators=[])
            settings = settings.model_copy(update={"grid": GridConfig()})
            pooled_settings = build_pooled_settings(self.analyses[name])
            pooled_artifact = add_prepare_job(name, pooled_settings) if pooled_settings else None
            variables.append(
                (settings, add_prepare_job(name, self.analyses[name]), pooled_artifact)
            )
        categories = []
        for column in table.categories:
            artifact = add_prepare_job(names[0], self.analyses[names[0]].update_data(by=column))
            categories.append((variables[0][0].update_data(by=column), artifact))
        return self._register_job(
            "table",
            names,
            dependencies,
            sanitize_wildcard(table.name),
            config=table,
            variables=variables,
            categories=categories,
        )

    @cached_property
    def _manuscript_job(self) -> Job:
        summary_jobs = {name: self.build_summary_job(name) for name in self.analyses}
        artifacts = {name: job.artifact for name, job in summary_jobs.items()}
        return self._register_job(
            "manuscript", list(self.analyses), summary_jobs.values(), summary_artifacts=artifacts
        )


def _find_grouping_columns(data: DataConfig) -> set[str]:
    """Return the columns that may group the rows, before a pattern is expanded."""
    stacked_column = STACKED_COLUMN if data.may_be_stacked else None
    return {name for name in (*data.grouping_columns, stacked_column) if name}


def _compute_rows_digest(data: DataConfig) -> str:
    """Hash the keys of `data` that determine the groups, whichever variable is measured."""
    stacked_columns = data.column if data.may_be_stacked else None
    return compute_digest(data.restrict_to_stage(Stage.ROWS), stacked_columns)


def load_plan(
    config_paths: Sequence[Path], overrides: Mapping[str, Any], cache_directory: Path | None = None
) -> Plan:
    """Load and validate the config in `config_paths` with `overrides`, and return its plan."""
    config = load_config(config_paths, overrides, _validate_data_sections, validate_figures)
    plan = Plan(config, cache_directory)
    _validate_output_paths(plan)
    return plan


def _validate_data_sections(config: Config) -> None:
    for name, settings in config.resolve_analyses().items():
        key_path = ("analyses", name, "data") if name else ("data",)
        with add_key_path(*key_path):
            validate_sources(settings.data)


def _validate_output_paths(plan: Plan) -> None:
    """Raise `KdelibError` if an output path collides with a file, an analysis name or a source."""
    if any(path.is_file() for path in (plan.results_directory, *plan.results_directory.parents)):
        raise KdelibError(
            f"output: {plan.results_directory} cannot be a directory, since it or one of its "
            "parents is a file. Change it."
        )
    # Compared case-insensitively, as on some file systems.
    for name in plan.analyses:
        if name.lower() in plan.directories[""].files or (
            name.lower() == "tables" and plan.config.tables
        ):
            raise KdelibError(f"analyses: {name!r} is the name of an output. Choose another.")
    output_paths = plan.output_paths
    output_names = {path.name.lower() for path in output_paths}
    for input_file in plan.inputs.values():
        if not input_file.is_user_file:
            continue
        real_path = input_file.path.resolve()
        if real_path.is_relative_to(plan.cache_directory.resolve()) or (
            real_path.name.lower() in output_names
            and str(real_path).lower() in {str(path.resolve()).lower() for path in output_paths}
        ):
            raise KdelibError(
                f"data.source: {input_file.path} is an output path, and would be replaced. "
                "Move the file, or set output to another directory."
            )


def validate_local_inputs(plan: Plan) -> None:
    """Raise `KdelibError` if a local source of `plan` is missing or fails its `data.sha256`."""
    for input_file in plan.inputs.values():
        if path := input_file.source.path:
            if not path.is_file():
                raise KdelibError(
                    f"data.source: there is no file {str(path)!r}. Give geyser, an "
                    "http(s) URL, seaborn:NAME, or a path relative to the directory that "
                    "snakemake runs in."
                )
            input_file.validate_hash(path)
