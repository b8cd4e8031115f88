"""The content of an output directory: what its jobs made, and report.md, which joins some of it."""

from pathlib import PurePosixPath

from kdelib.text.report import REPORT_FILE, ReportFigure, format_report
from kdelib.text.table_formats import MarkdownTable
from kdelib.workflow import jobs
from kdelib.workflow.artifacts import JobOutput
from kdelib.workflow.plan import Plan


def load_outputs(plan: Plan) -> dict[str, list[JobOutput]]:
    """Return the outputs of each directory of the executed `plan`, by its name.

    report.md only joins text, so it has no job: one would add a step to every run.
    """
    outputs = {
        name: [job.artifact.load() for job in plan.get_output_jobs(name)]
        for name in plan.directories
    }
    files = {
        PurePosixPath(name, file_name).as_posix(): content
        for name, directory_outputs in outputs.items()
        for output in directory_outputs
        for file_name, content in output.files.items()
    }
    figures = []
    # Composites come first: a config that has them means them for the paper.
    for name in sorted(plan.composites, key=bool):
        for composite in plan.composites[name]:
            paths = (PurePosixPath(name, path) for path in jobs.get_figure_files(composite))
            *image_paths, caption_path = map(str, paths)
            figures.append(ReportFigure(image_paths, composite.width, files[caption_path].decode()))
    tables = [output.value for output in outputs[""] if isinstance(output.value, MarkdownTable)]
    methods = [files[str(PurePosixPath(name, "methods.md"))].decode() for name in plan.analyses]
    report = format_report(tables, figures, methods)
    outputs[""].append(JobOutput(None, {REPORT_FILE: report.encode()}))
    return outputs
