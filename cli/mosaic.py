"""Commands that stitch and export mosaics."""

import typer

commands = typer.Typer()
