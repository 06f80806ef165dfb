"""The command that calibrates a rig."""

import typer

commands = typer.Typer()
