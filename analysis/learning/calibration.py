"""After training: the temperature of the probabilities, and what the model declines to judge."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import ndimage, optimize
from torch import Tensor
from torch.nn import functional

from .augment import centre, factors, uniform
from .classifier import Classifier
from .labels import State
from .loop import Stage, fit
from .screen import KINDS

_SHRINKAGE = 0.02
_DECLINED_SHARE = 0.005
"""Of ordinary validation windows, by each of the screen's two tests."""
_DISTANCE_MARGIN = 1.1
_ENOUGH_WINDOWS = 300
_MAX_WINDOWS = 2000
_BATCH = 32
_PROBE_STEPS = 1000


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Targets are softened as Platt did, so a small flawless validation set cannot give 0."""

    def loss(log_temperature: float) -> float:
        scaled = logits / math.exp(log_temperature)
        return functional.cross_entropy(scaled, labels, label_smoothing=2 / len(labels)).item()

    best = optimize.minimize_scalar(loss, bounds=(math.log(0.5), math.log(20)), method="bounded")
    return math.exp(best.x)  # pyright: ignore[reportAttributeAccessIssue]


def fit_screen(
    classifier: Classifier,
    training: tuple[Tensor, Tensor],
    validation: Tensor,
    rejects: dict[State, Tensor],
) -> None:
    """Takes the training samples and labels, the validation samples, and real flawed samples."""
    (samples, labels), screen = training, classifier.screen
    count = min(_MAX_WINDOWS, 4 * len(samples))
    chosen = _draw(len(samples), count)
    ordinary = _embed(classifier, samples, chosen)
    _fit_distance(classifier, ordinary, labels[chosen].to(ordinary.device))

    parts = [(State.JUDGED, ordinary)]
    for state, spoil in _flaws(classifier).items():
        parts.append((state, _embed(classifier, samples, _draw(len(samples), count // 5), spoil)))
    for state, given in rejects.items():
        parts.append((state, _embed(classifier, given, _draw(len(given), count // 3))))
    _fit_probe(classifier, parts)

    held_out = classifier.embed(
        centre(validation[:_MAX_WINDOWS].float(), classifier.card.window_px)
    )
    if (missing := _ENOUGH_WINDOWS - len(held_out)) > 0:
        varied = _embed(classifier, validation, _draw(len(validation), min(missing, count)))
        held_out = torch.cat([held_out, varied])
    distance, odds, flaw = screen.measure(held_out)
    screen.limits[0] = distance.quantile(1 - _DECLINED_SHARE) * _DISTANCE_MARGIN
    screen.limits[1] = odds.where(flaw != State.GLASS, 0).quantile(_DECLINED_SHARE).clamp(-3, -1)


def _draw(available: int, count: int) -> Tensor:
    return torch.randperm(available).repeat(math.ceil(max(count, 1) / available))[: max(count, 1)]


def _embed(
    classifier: Classifier,
    samples: Tensor,
    chosen: Tensor,
    spoil: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> Tensor:
    card, augment = classifier.card, classifier.architecture.augment
    batches = (samples[part].float() for part in chosen.split(_BATCH))
    return torch.cat(
        [classifier.embed(spoil(augment(each, card.window_px, card.stained))) for each in batches]
    )


def _fit_distance(classifier: Classifier, embeddings: Tensor, labels: Tensor) -> None:
    screen, count = classifier.screen, len(classifier.card.classes)
    members = functional.one_hot(labels, count).float()
    screen.mean[:] = embeddings.mean(dim=0)
    centred = embeddings - screen.mean
    centres = members.T @ centred / members.sum(dim=0).clamp(min=1)[:, None]
    variances, axes = torch.linalg.eigh((centred - centres[labels]).T.double().cov())
    shrinkage = max(_SHRINKAGE, 0.1 * len(variances) / len(embeddings))
    whitening = axes / (variances.clamp(min=0) + shrinkage * variances.mean() + 1e-8).sqrt()
    screen.whitening[:] = whitening.half()  # as it will be stored
    screen.centres[:] = centres @ screen.whitening


def _fit_probe(classifier: Classifier, parts: list[tuple[State, Tensor]]) -> None:
    screen, inputs = classifier.screen, torch.cat([embeddings for _, embeddings in parts])
    kinds = [KINDS.index(state) for state, embeddings in parts for _ in embeddings]
    targets, spread = torch.tensor(kinds, device=inputs.device), inputs.std(dim=0)
    screen.spread[:] = spread + 0.2 * spread.mean() + 1e-6

    def loss() -> Tensor:
        chosen = torch.randint(len(inputs), (128,))
        return functional.cross_entropy(screen.logits(inputs[chosen]), targets[chosen])

    stage = Stage(1, partial(torch.optim.AdamW, lr=3e-3, weight_decay=0.1, fused=True))
    fit(screen, [stage], min(_PROBE_STEPS, len(inputs)), loss, lambda: 0.0)


def _flaws(classifier: Classifier) -> dict[State, Callable[[Tensor], Tensor]]:
    """Made from good samples. Outside bright field, glass and clipping show in the pixels."""
    card = classifier.card

    def noisy(batch: Tensor) -> Tensor:
        most = 0.015 if card.stained else 0.1 * batch.mean().item()
        return batch + torch.randn_like(batch) * uniform(0, 1, len(batch), 1, 1, 1) ** 2 * most

    def blur(batch: Tensor) -> Tensor:
        sigmas = (3.5 * factors(2, len(batch)) * max(1, card.zoom)).tolist()
        pairs = zip(batch.numpy(), sigmas, strict=True)
        blurred = [ndimage.gaussian_filter(each, (0, sigma, sigma)) for each, sigma in pairs]
        return noisy(torch.from_numpy(np.stack(blurred)))

    def static(batch: Tensor) -> Tensor:
        shades = torch.rand_like(batch) * uniform(0.3, 1, len(batch), 1, 1, 1)
        return shades * (1 if card.stained else 3 * batch.mean())

    def other_stain(batch: Tensor) -> Tensor:
        """Hues turned by 70° to 290° about grey; a quarter of the batch is static instead."""
        turn, grey = uniform(1.2, 5.1, len(batch), 1, 1, 1), batch.mean(dim=1, keepdim=True)
        across = (batch.roll(1, dims=1) - batch.roll(-1, dims=1)) / math.sqrt(3)
        turned = (grey + (batch - grey) * turn.cos() + across * turn.sin()).clamp(0, 1)
        return torch.cat([static(batch[: len(batch) // 4]), turned[len(batch) // 4 :]])

    def glass(batch: Tensor) -> Tensor:
        lamp = uniform(0.7, 1.05, len(batch), 1, 1, 1) * factors(1.04, *batch.shape[:2], 1, 1)
        return noisy(lamp.expand_as(batch)).clamp(max=1)

    def overexpose(batch: Tensor) -> Tensor:
        median = batch.flatten(1).median(dim=1).values.view(-1, 1, 1, 1).clamp(min=0.02)
        return (batch / median * uniform(1.15, 2, len(batch), 1, 1, 1)).clamp(max=1)

    flaws = {State.BLURRED: blur, State.UNFAMILIAR: static}
    return flaws | (
        {State.GLASS: glass, State.SATURATED: overexpose, State.UNFAMILIAR: other_stain}
        if card.stained
        else {}
    )
