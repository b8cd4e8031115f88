import pytest
from PIL import Image

from scripts.tutorial import FIGURE, run_tutorial


@pytest.mark.slow
def test_tutorial_prints_what_the_page_states(tmp_path):
    steps = list(run_tutorial(tmp_path))
    for expected_output, process in steps:
        for line in expected_output.splitlines():
            assert line in process.stdout
    # The first run stops at the undeclared missing-value code.
    assert [process.returncode for _, process in steps] == [1, 0, 0, 0, 0]
    with Image.open(tmp_path / FIGURE) as image:
        assert image.width == pytest.approx(170 / 25.4 * 300, abs=1)
