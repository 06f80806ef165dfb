"""Commands that analyse."""

from pathlib import Path
from typing import Annotated

import typer

from . import common
from .common import parse_settings, progress_bar, say

commands = typer.Typer()


@commands.command()
def analyze(
    module: Annotated[str, typer.Argument(metavar="MODULE", help="For example, survey.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A run, or an image file.")],
    out: common.OutFolder,
    pixel_um: common.PixelUm = None,
    settings: common.SetOption = None,
) -> None:
    """Run one analysis module on a run or an image."""
    from ..workflows import analysing

    chosen = parse_settings(settings)
    with progress_bar(module) as progress:
        analysing.analyze(module, source, out, chosen, pixel_um=pixel_um, progress=progress)
    say(f"Done: {out / 'report.html'}")
