"""Writing and loading a model's folder. Weights are safetensors, so loading runs no code."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import nn

from ...acquire.errors import InputError
from ...acquire.files import read_input, replacing, write_json
from .card import CARD, WEIGHTS, Card, find_model

MAX_WEIGHTS_BYTES = 2 << 30
_HALF_FROM = 4096
"""Smaller tensors stay float32: they cost little, and variances need the range."""

CardT = TypeVar("CardT", bound=Card)
ModuleT = TypeVar("ModuleT", bound=nn.Module)


def stored_form(module: nn.Module) -> dict[str, torch.Tensor]:
    return {
        name: (value.half() if value.numel() >= _HALF_FROM else value).cpu().contiguous()
        for name, value in module.state_dict().items()
    }


def save_model(folder: Path, card: CardT, module: nn.Module) -> CardT:
    """The card is written last, with the checksum of the weights."""
    data = safetensors.torch.save(stored_form(module))
    card = card.replace(weights_sha256=hashlib.sha256(data).hexdigest())
    with replacing(folder / WEIGHTS) as draft:
        draft.write_bytes(data)
    write_json(folder / CARD, card)
    return card


def load_weights(model: Path | str, card: Card, build: Callable[[], ModuleT]) -> ModuleT:
    path = find_model(model) / WEIGHTS
    data = read_input(path, MAX_WEIGHTS_BYTES)
    if hashlib.sha256(data).hexdigest() != card.weights_sha256:
        raise InputError(f"{path} is damaged: it does not match the checksum in {CARD}")
    try:
        module = build()
        module.load_state_dict(safetensors.torch.load(data))
    except (RuntimeError, ValueError, safetensors.SafetensorError):
        raise InputError(f"{path} does not fit the network that {CARD} describes") from None
    return module.eval().requires_grad_(False)
