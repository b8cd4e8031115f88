"""Progress bars for long-running steps."""

from typing import Any

from tqdm import tqdm


def create_progress_bar(
    description: str, total: int | None, unit: str, unit_scale: bool = True
) -> Any:
    """Return a tqdm bar that appears after one second. `unit_scale` adds SI prefixes to counts."""
    return tqdm(
        desc=description, total=total, unit=unit, unit_scale=unit_scale, delay=1, mininterval=1
    )
