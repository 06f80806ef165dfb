"""Commands that train, evaluate and apply classifiers."""

import typer

commands = typer.Typer()
