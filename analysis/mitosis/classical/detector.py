"""ITM²C and MITM³ at work. They differ only in what their training chose."""

import numpy as np

from ....acquire.images import Window
from ..card import MitosisCard
from ..detector import Detector, probability
from .candidates import GRID_PX, find_candidates, margin_px
from .classifiers import Arrays, logits
from .features import measure


class ClassicalDetector(Detector):
    grid_px = GRID_PX

    def __init__(self, card: MitosisCard, weights: Arrays) -> None:
        super().__init__(card)
        assert card.recipe
        self._recipe, self._weights, self.margin_px = card.recipe, weights, margin_px(card.pixel_um)

    def find(self, pixels: np.ndarray, inside: Window, lowest: float) -> np.ndarray:
        names, recipe, pixel_um = self.card.channels, self._recipe, self.card.pixel_um
        found = find_candidates(pixels, names, inside, recipe, pixel_um)
        features = measure(pixels, names, found, recipe, pixel_um)
        scores = probability(logits(recipe.classifier, self._weights, features))
        return np.column_stack([found.centres, scores])
