"""What a trained ITM²C or MITM³ detector measures, and how it finds its candidates."""

from typing import Literal

from pydantic import Field

from ....acquire.spec import Span, Spec

Finder = Literal["red", "blue_ratio", "band"]
Classifier = Literal["tree", "perceptron", "linear_svm", "rbf_svm"]
Texture = Literal["patch", "region"]


class Recipe(Spec):
    candidates: Finder
    candidate_band: str | None = None
    contrast: float = Field(default=0.0, ge=0)
    """By how much a candidate must stand out from its surroundings."""
    area_um2: Span = (12.5, 120.0)
    texture: Texture = "patch"
    levels: int = Field(default=256, ge=2, le=256)
    features: tuple[str, ...] = Field(default=(), max_length=10_000)
    """In the classifier's order, each as FEATURE or CHANNEL:FEATURE."""
    classifier: Classifier = "linear_svm"
