"""Charts for reports, drawn without pyplot so that any thread may make one."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..acquire.files import replacing


@contextlib.contextmanager
def chart(
    path: Path,
    simulated: bool,
    rows: int = 1,
    columns: int = 1,
    inches: tuple[float, float] = (4.2, 3.2),
) -> Iterator[list[Any]]:
    """Yields the axes, each of about `inches`, in reading order, and then writes the PNG."""
    from matplotlib.figure import Figure

    figure = Figure((columns * inches[0], rows * inches[1]), layout="constrained")
    yield list(figure.subplots(rows, columns, squeeze=False).flat)
    if simulated:
        figure.suptitle("SIMULATED", x=0.01, ha="left", color="#b36b00", weight="bold")
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=100, pil_kwargs={"compress_level": 1})
