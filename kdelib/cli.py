"""The `kdelib` command."""

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import kdelib
from kdelib.errors import KdelibError


def init_project(
    directory: Path, source: str | None = None, column: str | None = None, group: str | None = None
) -> None:
    """Write a new project to `directory`, keeping existing files.

    `source`, `column` and `group` set those keys of `data`; by default, the example is used.
    """
    from kdelib.workflow.scaffold import build_config_text, build_project_files

    config_text = None
    if source and column:
        config_text = build_config_text(directory, source, column, group)
        config_path = directory / "config.yaml"
        if config_path.exists() and config_path.read_bytes() != config_text.encode():
            raise KdelibError(f"{config_path} exists. Edit it, or choose another directory.")
    elif source or column or group:
        raise KdelibError("Give both --source and --column.")
    for name, content in build_project_files(config_text).items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(content)
            print(f"wrote {path}")
        except FileExistsError:
            print(f"kept  {path} (it exists)")
    edit_step = "" if config_text else " edit config.yaml,"
    print(f"Next: cd {shlex.quote(str(directory))},{edit_step} and run snakemake --cores 4")


def verify_project(config_paths: Sequence[Path]) -> None:
    """Print how each result compares with a rebuild from `config_paths`.

    Exit with status 1 if any is different, or else 2 if any could not be compared.
    """
    from kdelib.workflow.verification import get_exit_status, verify_results

    try:
        comparisons = verify_results(config_paths)
    except (KdelibError, OSError) as error:
        print(f"kdelib: nothing was compared: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    for path, (verdict, reason) in comparisons.items():
        explanation = f" ({reason})" if reason else ""
        name = str(path) if str(path).isprintable() else repr(str(path))
        print(f"{verdict:<22} {name}{explanation}")
    verdict_counts = Counter(comparison.verdict for comparison in comparisons.values())
    print(", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common()))
    if status := get_exit_status(verdict_counts):
        raise SystemExit(status)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kdelib", description=kdelib.__doc__)
    parser.add_argument("--version", action="version", version=kdelib.__version__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("init", help="start a project")
    command.set_defaults(command=init_project)
    command.add_argument("directory", nargs="?", type=Path, default=Path(), help="(default: .)")
    command.add_argument("--source", metavar="FILE", help="your table (default: the geyser)")
    command.add_argument("--column", metavar="NAME", help="the column that holds the values")
    command.add_argument("--group", metavar="NAME", help="a column to group them by")

    command = commands.add_parser("verify", help="rebuild this project, and compare its results")
    command.set_defaults(command=verify_project)
    command.add_argument(
        "--configfile",
        dest="config_paths",
        nargs="+",
        type=Path,
        default=[Path("config.yaml")],
        metavar="FILE",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the subcommand in `arguments`, which defaults to the command line."""
    options = vars(_build_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        command(**options)
    except (KdelibError, OSError) as error:
        raise SystemExit(f"kdelib: {error}") from None
