"""The plan file: what to scan, how, and which analyses to run."""

from .model import AnalysisRequest, DoseBudget, Plan, Sample
from .multiphoton import MultiphotonSettings, Raster
from .options import Focusing, Quality, Sampling, SecondLook
from .region import Region, Site
from .settings import Settings, ZStack

__all__ = [
    "AnalysisRequest",
    "DoseBudget",
    "Focusing",
    "MultiphotonSettings",
    "Plan",
    "Quality",
    "Raster",
    "Region",
    "Sample",
    "Sampling",
    "SecondLook",
    "Settings",
    "Site",
    "ZStack",
]
