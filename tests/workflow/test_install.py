"""`make test-install`: the package as users install it.

PYTHON_3_11 and PYTHON_3_13 name the interpreters, if python3.11 and python3.13 are not on the path.
"""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from datasets import REPOSITORY_ROOT

pytestmark = pytest.mark.install


def run_command(*command):
    """Run `command`, whose arguments may be paths, and raise if it fails."""
    subprocess.run(list(map(str, command)), check=True)


def test_wheel_declares_the_licence_of_the_example_data(tmp_path):
    run_command(
        sys.executable, "-m", "uv", "-q", "build", "--wheel", "-o", tmp_path, REPOSITORY_ROOT
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        files = {name.partition(".dist-info/")[2]: wheel.read(name) for name in wheel.namelist()}
    assert b"License-Expression: MIT AND (GPL-2.0-only OR GPL-3.0-only)\n" in files["METADATA"]
    assert b"geyser.csv" in files["licenses/NOTICE"]
    assert b"MIT License" in files["licenses/LICENSE"]


@pytest.mark.parametrize("install_method", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_installed_package_matches_checkout_output(project, tmp_path, version, install_method):
    interpreter = os.environ.get(f"PYTHON_{version.replace('.', '_')}", f"python{version}")
    environment = tmp_path / "my env 環境"
    python = environment / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run_command(interpreter, "-m", "venv", environment)
    run_command(
        *uv,
        "pip",
        "install",
        "--python",
        python,
        "-r",
        REPOSITORY_ROOT / "requirements" / "run.txt",
    )
    if install_method == "wheel":
        run_command(*uv, "build", "--wheel", "--out-dir", tmp_path, REPOSITORY_ROOT)
    package = (
        next(tmp_path.glob("*.whl"))
        if install_method == "wheel"
        else f"git+{REPOSITORY_ROOT.as_uri()}"
    )
    run_command(python, "-m", "pip", "install", "--quiet", package)

    def read_outputs():
        # The provenance names the Python version.
        skipped_prefixes = (".kdelib", *(() if sys.version.startswith(version) else ["provenance"]))
        return {
            name: data
            for name, data in project.read_results().items()
            if not name.startswith(skipped_prefixes)
        }

    project.run_snakemake()
    expected = read_outputs()
    for path in project.directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    run_command(environment / "bin" / "kdelib", "init", project.directory)
    project.run_snakemake(python=str(python))
    assert read_outputs() == expected
