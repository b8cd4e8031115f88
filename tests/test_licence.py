"""The package's licence metadata agrees with the notice and the docs."""

import tomllib

from datasets import REPOSITORY_ROOT


def test_metadata_declares_the_licence_of_every_shipped_data_file():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["license"] == "MIT AND (GPL-2.0-only OR GPL-3.0-only)"
    assert project["license-files"] == ["LICENSE", "NOTICE"]
    notice = (REPOSITORY_ROOT / "NOTICE").read_text("utf-8")
    [data_path] = (REPOSITORY_ROOT / "kdelib").rglob("*.csv")
    assert data_path.relative_to(REPOSITORY_ROOT).as_posix() in notice
    assert "General Public License, version 2 or version 3" in notice
    gallery_lines = (REPOSITORY_ROOT / "docs" / "gallery.md").read_text("utf-8").splitlines()
    [row] = [line for line in gallery_lines if line.startswith("|") and "faithful" in line]
    assert row.endswith("| GPL 2 or 3 |")
