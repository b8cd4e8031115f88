"""A download is kept until the user deletes it, and repeated only when the user asks."""

import hashlib
import shutil

import pytest

from kdelib import KdelibError

NEW_BODY = b"waiting\n1\n2\n"


@pytest.fixture
def url_data(project, server):
    """Return the `data` section of a URL, on which `project` has run."""
    data = {"source": f"http://{server.address}/g.csv", "column": "waiting"}
    project.write_config(data=data)
    project.run_in_process()
    return data


def count_rows(project, output="results"):
    """Return the number of rows that the results in the directory `output` were built from."""
    return project.read_table(project.directory / output / "summary.csv").n[0]


@pytest.mark.slow
@pytest.mark.parametrize("output", ["results", "other"])
def test_download_is_used_after_another_source_and_for_another_output(
    project, server, url_data, output
):
    project.write_config(data=project.write_data({"x": [1, 2]}))
    project.run_in_process()
    project.write_config(data=url_data, output=output)
    project.run_in_process()
    assert (count_rows(project, output), len(server.requests)) == (272, 1)


@pytest.mark.slow
@pytest.mark.usefixtures("url_data")
def test_download_survives_forceall_and_delete_all_output(project, server):
    before = project.read_results()
    project.run_snakemake("--delete-all-output")
    project.run_snakemake("--forceall")
    assert project.job_counts["fetch"] == 1
    assert (project.read_results(), len(server.requests)) == (before, 1)


@pytest.mark.usefixtures("url_data")
def test_deleting_the_download_directory_downloads_again(project, server):
    shutil.rmtree(".kdelib/downloads")
    server.body = NEW_BODY
    project.run_in_process()
    assert (count_rows(project), len(server.requests)) == (2, 2)


def test_each_output_keeps_its_version_and_a_pin_selects_one(project, server, url_data):
    first_hash = hashlib.sha256(server.body).hexdigest()
    server.body = NEW_BODY
    second_hash = hashlib.sha256(NEW_BODY).hexdigest()
    actual = []
    for output, sha256 in [
        ("other", second_hash),
        ("results", None),
        ("other", None),
        ("other", first_hash),
    ]:
        project.write_config(data=url_data | {"sha256": sha256}, output=output)
        project.run_in_process()
        actual.append(count_rows(project, output))
    assert (actual, len(server.requests)) == ([2, 272, 2, 272], 2)


@pytest.mark.usefixtures("url_data")
def test_corrupt_download_is_not_replaced_by_an_older_version(project, server):
    server.body = NEW_BODY
    (input_file,) = project.plan.inputs.values()
    input_file.fetch_source(refresh=True).write_bytes(b"corrupt")
    server.responses = [404]
    with pytest.raises(KdelibError, match="404"):
        project.run_in_process()
