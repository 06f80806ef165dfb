"""The command that opens the operator's console."""

import typer

commands = typer.Typer()
