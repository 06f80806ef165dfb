"""Commands for liver-fibrosis studies."""

import typer

commands = typer.Typer()
