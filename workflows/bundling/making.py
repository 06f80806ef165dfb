"""Training a bundled model anew."""

from pathlib import Path

from ...acquire.files import require_unused
from ...analysis.interface import Progress
from ...analysis.learning.card import ClassifierCard
from ..training import train_dataset
from .recipes import recipe


def make_model(
    name: str, data: Path | str, out: Path | str, progress: Progress = lambda done, total: None
) -> ClassifierCard:
    """`data` holds colon/labels.csv and lymph-node/labels.csv, with their images."""
    require_unused(Path(out))
    dataset, options = recipe(name, Path(data))
    return train_dataset(dataset, Path(out), options, name, progress)
