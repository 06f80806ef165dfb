"""What every calibration is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...acquire.corrections import Fields
from ...acquire.errors import InputError
from ...acquire.microscope import Microscope
from ...acquire.modalities import Checkpoint, Imager, make_imager
from ...acquire.plan import Plan, ZStack
from ...acquire.plan.modalities import SETTINGS
from ...acquire.rig import Rig
from ...acquire.spec import Spec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Ask = Callable[[str], str]
"""Shows a prompt, in the dark, and returns what the operator typed."""


class Exposed(Spec):
    """The settings of a calibration that takes pictures."""

    plan: Path | None = None
    """A plan whose modality and exposure settings are used."""
    modality: str | None = None
    """Left out, the plan's, or the rig's first that suits."""
    objective: str | None = None
    x_um: float | None = None
    """With y_um, the place on the sample. Left out, where the stage stands."""
    y_um: float | None = None
    z_um: float | None = None


@dataclass(frozen=True)
class Finding:
    modality: str
    objective: str
    message: str
    values: dict[str, Any]
    """Fields of the objective."""
    draw: Callable[["Figure"], None]
    fields: Fields | None = None


@dataclass(frozen=True)
class Job:
    rig: Rig
    connect: Callable[[], Microscope]
    """Not every calibration needs the instruments."""
    modalities: list[str]
    """Those that both the rig and the calibration can do."""
    checkpoint: Checkpoint
    ask: Ask

    def viewer(self, settings: Exposed, **changes: dict[str, Any]) -> "Viewer":
        """`changes` are the settings that the calibration insists on, by modality."""
        plan = Plan.load(settings.plan) if settings.plan else None
        modality = settings.modality or (plan.modality if plan else self.modalities[0])
        if modality not in self.modalities:
            raise InputError(
                f"here this calibration is for {' or '.join(self.modalities)}, not {modality}"
            )
        chosen = plan.settings if plan and plan.modality == modality else SETTINGS[modality]()
        chosen = chosen.replace(
            objective=settings.objective or chosen.objective,
            z_stack=ZStack(planes=1, step_um=1.0),
            **changes.get(modality, {}),
        )
        microscope = self.connect()
        microscope.require_referenced()
        return Viewer(make_imager(microscope, chosen), settings, self.checkpoint)


class Viewer:
    """Takes single planes around one place."""

    def __init__(self, imager: Imager, settings: Exposed, checkpoint: Checkpoint) -> None:
        self.imager, self.checkpoint = imager, checkpoint
        microscope, wanted = imager.microscope, (settings.x_um, settings.y_um)
        here = microscope.position_um()
        self.centre_um = np.array(
            [a if b is None else b for a, b in zip(here, wanted, strict=True)]
        )
        self._z_um = microscope.working_focus_um() if settings.z_um is None else settings.z_um
        self.modality: str = imager.format.modality or ""
        self.objective: str = imager.format.settings["objective"]
        self.saturated_share = 0.0
        imager.prepare()

    def look(self, by_um: Any = (0.0, 0.0)) -> tuple[np.ndarray, np.ndarray]:
        """The (channel, y, x) picture, and the measured position."""
        self.checkpoint()
        at_um = self.imager.microscope.move_to(*(self.centre_um + by_um).tolist())
        exposure = self.imager.expose(self._z_um, self.checkpoint)
        self.saturated_share = max(self.saturated_share, exposure.saturated_share)
        return exposure.pixels[0], np.array(at_um)

    def ring_um(self, places: int, share: float) -> np.ndarray:
        """Offsets on a circle whose radius is a share of the field, checked against the travel."""
        angles = 2 * np.pi * np.arange(places) / places
        ring = (
            share * min(self.imager.format.size_um) * np.stack([np.cos(angles), np.sin(angles)], 1)
        )
        for place in ring + self.centre_um:
            self.imager.microscope.interlocks.check_position(*place)
        return ring

    def go_back(self) -> None:
        self.imager.microscope.move_to(*self.centre_um.tolist())

    def finding(
        self,
        message: str,
        values: dict[str, Any],
        draw: Callable[["Figure"], None],
        fields: Fields | None = None,
    ) -> Finding:
        return Finding(self.modality, self.objective, message, values, draw, fields)
