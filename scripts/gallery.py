"""Rebuilds docs/gallery.md, and the figures of the gallery, the README and the tutorial."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from kdelib.workflow.scaffold import TEMPLATE_DIRECTORY
from scripts import tutorial

DOCS = Path(__file__).parents[1] / "docs"
GALLERY = DOCS / "gallery"
CONFIGS = sorted(GALLERY.glob("*.yaml"))
INTRODUCTION = """\
# Gallery

Each config below is complete. Its caption is the one that the run wrote. `make docs` rebuilds this page from `docs/gallery/`.
"""  # noqa: E501
CREDITS = """\
## The data

| file | from | licence |
| --- | --- | --- |
| penguins | Gorman, Williams and Fraser 2014, through R's `palmerpenguins` | CC0 |
| weather, flights | R's `nycflights13`: LaGuardia's hourly weather in 2013 (Iowa Environmental Mesonet), summed up by day in metric units, and the flights that left New York on 2 July 2013 | CC0 |
| births | the Child Health and Development Studies (Nolan and Speed 2000), through R's `mosaicData` | GPL 2 or later |
| geyser, iris, rivers | R's `datasets`: faithful (Azzalini and Bowman 1990, Härdle 1991), iris (Anderson 1935, Fisher 1936), rivers (World Almanac 1975, McNeil 1977) | GPL 2 or 3 |
| titanic | the passenger list compiled by Thomas Cason, through R's `carData` | GPL 2 or later |
| solubility | predictions of a MARS model (Kuhn and Johnson 2013), through R's `modeldata` | MIT |
| pups | birth weights of rats by litter (Pinheiro and Bates 2000), through R's `nlme` | GPL 2 or later |
| anorexia | weights before and after therapy (Hand and others 1993), through R's `MASS` | GPL 2 or 3 |
| galaxies | Postman, Huchra and Geller 1986, Roeder 1990, through R's `MASS` | GPL 2 or 3 |
"""  # noqa: E501


def build_figures(config: Path, project: Path) -> list[Path]:
    """Run the config in a new project, and return the paths of its PNG figures."""
    shutil.copytree(TEMPLATE_DIRECTORY, project)
    shutil.copytree(GALLERY / "data", project / "data")
    shutil.copy(config, project / "config.yaml")
    command = [sys.executable, "-m", "snakemake", "--cores", "4", "--quiet", "all"]
    subprocess.run(command, cwd=project, check=True)
    return sorted(project.glob("results/figures/*.png"))


def save_image(image_path: Path, target: Path) -> int:
    """Copy a figure to `target`, at maximum compression for git; return its pixel width."""
    with Image.open(image_path) as image:
        image.save(target, optimize=True, dpi=image.info["dpi"])
        return image.width


def build_section(config: Path, image_paths: list[Path]) -> str:
    title, _, settings = config.read_text(encoding="utf-8").partition("\n")
    parts = [f"#{title}\n\n```yaml\n{settings}```\n"]
    for image_path in image_paths:
        name = f"{config.stem}-{image_path.name}"
        width = save_image(image_path, GALLERY / name) // 3
        caption = image_path.with_suffix(".caption.md").read_text(encoding="utf-8")
        tag = f'<img src="gallery/{name}" width="{width}" alt="{image_path.stem} figure">'
        parts.append(f"{tag}\n\n> {caption}")
    return "\n".join(parts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        save_image(
            build_figures(TEMPLATE_DIRECTORY / "config.yaml", Path(directory, "shipped"))[0],
            GALLERY / "kernels.png",
        )
        sections = [
            build_section(config, build_figures(config, Path(directory, config.stem)))
            for config in CONFIGS
        ]
        list(tutorial.run_tutorial(Path(directory)))
        save_image(Path(directory, tutorial.FIGURE), tutorial.ASSETS / tutorial.FIGURE.name)
    page = "\n".join([INTRODUCTION, *sections, CREDITS])
    (DOCS / "gallery.md").write_text(page, encoding="utf-8")
