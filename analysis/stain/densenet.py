"""The fully convolutional DenseNet of Jégou et al. (2017), ending in a sigmoid."""

import torch
from torch import Tensor, nn

from .card import SHAPES, StainCard


def _layer(inputs: int, outputs: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), convolution)


class _DenseBlock(nn.Module):
    def __init__(self, inputs: int, layers: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(inputs + n * growth, growth, 3) for n in range(layers))
        self.added = layers * growth

    def forward(self, maps: Tensor) -> Tensor:
        """Its input, followed by `added` new maps."""
        for layer in self.layers:
            maps = torch.cat([maps, layer(maps)], dim=1)
        return maps


class _Level(nn.Module):
    """One resolution, with all the coarser ones inside it."""

    def __init__(self, inputs: int, layers: tuple[int, ...], growth: int) -> None:
        super().__init__()
        self.encode = _DenseBlock(inputs, layers[0], growth)
        skipped, self.added = inputs + self.encode.added, self.encode.added
        self.down = nn.Sequential(_layer(skipped, skipped, 1), nn.MaxPool2d(2))
        self.inner = (
            _Level(skipped, layers[1:], growth)
            if layers[2:]
            else _DenseBlock(skipped, layers[1], growth)
        )
        new = self.inner.added
        self.up = nn.ConvTranspose2d(new, new, 3, stride=2, padding=1, output_padding=1)
        self.decode = _DenseBlock(skipped + new, layers[0], growth)
        self.outputs = skipped + new + self.added

    def forward(self, maps: Tensor) -> Tensor:
        skip = self.encode(maps)
        new = self.inner(self.down(skip))[:, -self.inner.added :]
        return self.decode(torch.cat([skip, self.up(new)], dim=1))


class DenseNet(nn.Module):
    """Takes normalised (sample, channel, y, x) images to R, G and B between 0 and 1."""

    def __init__(self, card: StainCard) -> None:
        super().__init__()
        stem, growth, layers = SHAPES[card.architecture]
        self.stem = nn.Conv2d(len(card.channels), stem, 3, padding=1)
        self.levels = _Level(stem, layers, growth)
        self.colour = nn.Conv2d(self.levels.outputs, 3, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.colour(self.levels(self.stem(images))).float().sigmoid()
