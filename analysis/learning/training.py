"""Training a classifier from labelled examples: the one path for every architecture."""

import math
from collections import Counter
from importlib.metadata import version

import torch
from torch import Tensor
from torch.nn import functional

from ..interface import Progress, Row
from .architectures import find_architecture
from .augment import centre
from .calibration import fit_screen, fit_temperature
from .classifier import Classifier
from .compute import device, on_device, precision
from .examples import SPLITS, Dataset, Example
from .labels import RESERVED
from .loop import fit
from .options import TrainingOptions
from .prepare import per_window
from .samples import draft_card, load_samples
from .weights import stored_form

_MIN_DEFAULT_STEPS = 200
_BALANCE = 0.5
"""A class is drawn in proportion to its size to this power. At 0 a rare class is memorised."""

Labelled = tuple[Tensor, Tensor]
"""Samples, and the index of each one's class."""


def train_classifier(
    name: str,
    dataset: Dataset,
    options: TrainingOptions,
    progress: Progress = lambda done, total: None,
) -> Classifier:
    """Takes a divided dataset. The result is rounded as it will be stored."""
    card = draft_card(name, dataset, find_architecture(options.arch), options)
    with torch.random.fork_rng():
        torch.manual_seed(options.seed)
        classifier = Classifier(card)
        if options.pretrained:
            classifier.network.load_pretrained()
        training, validation = (
            _load(classifier, dataset.part(split), progress) for split in SPLITS[:2]
        )
        history = _fit(classifier, training, validation, options, progress)
        classifier.load_state_dict(stored_form(classifier))
        classifier.eval()

        torch.manual_seed(options.seed)
        rejects = {
            state: load_samples(given, card, progress)
            for label, state in RESERVED.items()
            if (given := [each for each in dataset.part("train") if each.label == label])
        }
        if classifier.architecture.declines:
            fit_screen(classifier, training, validation[0], rejects)
    logits = _logits(classifier, validation[0], all_views=True)
    classifier.card = card.replace(
        temperature=fit_temperature(logits, validation[1]),
        training=_record(dataset, options, history),
    )
    return classifier


def _load(classifier: Classifier, examples: list[Example], progress: Progress) -> Labelled:
    card = classifier.card
    examples = [each for each in examples if each.label in card.classes]
    labels = torch.tensor([card.classes.index(each.label) for each in examples])
    return load_samples(examples, card, progress), labels


def _fit(
    classifier: Classifier,
    training: Labelled,
    validation: Labelled,
    options: TrainingOptions,
    progress: Progress,
) -> list[Row]:
    card, recipe, (samples, labels) = classifier.card, classifier.architecture, training
    weights = labels.bincount().float() ** (_BALANCE - 1)
    steps = math.ceil(len(labels) / recipe.batch_size)
    epochs = options.epochs or max(recipe.epochs, math.ceil(_MIN_DEFAULT_STEPS / steps))

    def training_loss() -> Tensor:
        chosen = weights[labels].multinomial(recipe.batch_size, replacement=True)
        batch = recipe.augment(samples[chosen].float(), card.window_px, card.stained)
        with precision():
            logits = classifier.network(per_window(on_device(batch), card.normalisation))
        return functional.cross_entropy(logits.float(), labels[chosen].to(device()))

    def validation_loss() -> float:
        """At the best temperature: overconfidence, which calibration removes, does not count."""
        logits = _logits(classifier, validation[0], all_views=False)
        logits /= fit_temperature(logits, validation[1])
        return functional.cross_entropy(logits, validation[1], weights).item()

    stages = recipe.stages(epochs)
    if not options.pretrained:  # random layers are not worth keeping
        stages = [stages[-1].unfrozen(epochs)]
    return fit(classifier.network, stages, steps, training_loss, validation_loss, progress)


@torch.no_grad()
def _logits(classifier: Classifier, samples: Tensor, all_views: bool) -> Tensor:
    parts = []
    for batch in samples.split(16):
        windows = centre(batch.float(), classifier.card.window_px)
        views = classifier.embed_views(windows) if all_views else classifier.embed(windows)[None]
        parts.append(classifier.network.head(views.mean(dim=0)).cpu())
    return torch.cat(parts)


def _record(dataset: Dataset, options: TrainingOptions, history: list[Row]) -> Row:
    parts = {split: dataset.part(split) for split in SPLITS if dataset.part(split)}
    return {
        "data": dataset.name,
        "grouped_by": dataset.grouped_by,
        "images": {split: Counter(each.label for each in part) for split, part in parts.items()},
        "groups": {split: len({each.group for each in part}) for split, part in parts.items()},
        "options": options.model_dump(exclude={"credit"}, exclude_none=True),
        "versions": {package: version(package) for package in ("optibiopsy", "torch")},
        "best_epoch": min(history, key=lambda row: row["validation_loss"])["epoch"],
        "history": history,
    }
