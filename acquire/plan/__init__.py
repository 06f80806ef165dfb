"""The plan file: what to scan, how, and which analyses to run."""

from .model import AnalysisRequest, DoseBudget, Plan, Sample
from .multiphoton import MultiphotonSettings, Raster
from .region import Region, Site
from .settings import Settings, ZStack

__all__ = [
    "AnalysisRequest",
    "DoseBudget",
    "MultiphotonSettings",
    "Plan",
    "Raster",
    "Region",
    "Sample",
    "Settings",
    "Site",
    "ZStack",
]
