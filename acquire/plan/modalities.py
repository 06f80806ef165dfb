"""The settings model of each modality, by the name that plans use."""

from .camera import BrightfieldSettings, DicSettings, DuvSettings
from .multiphoton import MultiphotonSettings
from .settings import Settings

SETTINGS: dict[str, type[Settings]] = {
    "multiphoton": MultiphotonSettings,
    "duv": DuvSettings,
    "dic": DicSettings,
    "brightfield": BrightfieldSettings,
}
