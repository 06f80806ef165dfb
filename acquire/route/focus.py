"""The one owner of a scan's focus: every z that the scan uses comes from here."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..modalities import Imager, make_imager
from ..plan import Focusing, Site
from ..runner import Emit, Event, Runner, Visit
from .autofocus import depth_of_field_um, find_focus
from .grid import centre_um
from .surface import Surface

FOCUS = "focus"
_FIRST_POINTS = 5
_TOLERATED_ERROR = 0.34
"""The surface is measured again where its standard error is this share of the depth of field."""


class FocusKeeper:
    def __init__(self, spec: Focusing, imager: Imager, runner: Runner, emit: Emit) -> None:
        self._spec, self._imager, self._runner, self._emit = spec, imager, runner, emit
        self._quick: Imager | None = None
        self._surface, self._slip_um = Surface(), 0.0
        self._tissue_um = np.empty((0, 2))
        self._tried_um: list[tuple[float, float]] = []
        self.depth_um = spec.depth_um or depth_of_field_um(imager)
        self.movable = imager.microscope.rig.focus is not None

    def recall(self, events: Iterable[Event]) -> None:
        """Takes up where an interrupted run left off."""
        for event in events:
            if event["event"] in ("focus_point", "focus_slipped"):
                self._apply(event)

    def saw_tissue(self, points_um: np.ndarray) -> None:
        """Places where autofocus will find something. May be called from the writer's thread."""
        if self._spec.mode == "surface":
            self._tissue_um = np.concatenate([self._tissue_um, points_um])

    def begin(self, sites: Sequence[Site]) -> None:
        """Measures the first points of the surface."""
        if self._spec.mode != "surface" or not sites:
            return
        for x, y, *z in self._spec.points_um or self._spread(sites):
            if (x, y) not in self._tried_um:
                nearest = min(sites, key=lambda site: math.dist(self._centre(site), (x, y)))
                self._note_point(x, y, z[0] if z else self.autofocus(x, y, self._planned(nearest)))

    def z_for(self, site: Site) -> float:
        """The focus for a tile. Where the surface is uncertain, it is measured first."""
        centre = self._centre(site)
        uncertain = self._spec.mode == "surface" and self._error_um(centre) > self._tolerance_um
        if uncertain and (spot := self._spot_near(centre)):
            self._note_point(*spot, self.autofocus(*spot, self._planned(site)))
        return self.z_at(*centre, self._planned(site))

    def z_at(self, x_um: float, y_um: float, planned_um: float) -> float:
        z_um = self._surface.at(x_um, y_um)[0] if len(self._surface) else planned_um + self._slip_um
        low, high = self._limits_um(planned_um, self._imager)
        return min(max(z_um, low), high)

    def refocus(self, site: Site, spot_um: tuple[float, float] | None) -> float | None:
        """For a tile that came out blurred. Later tiles gain from the answer too."""
        x, y = spot_um or self._centre(site)
        planned_um = self._planned(site)
        found_um = self.autofocus(x, y, planned_um)
        if found_um is None:
            return None
        miss_um = found_um - self.z_at(x, y, planned_um)
        expected_um = 4 * self._error_um((x, y)) if len(self._surface) else 0.0
        if abs(miss_um) > max(expected_um, self.depth_um / 2):
            self._record({"event": "focus_slipped", "tile": site.tile, "by_um": miss_um})
        if self._spec.mode == "surface":
            self._note_point(x, y, found_um)
        return found_um

    def autofocus(self, x_um: float, y_um: float, planned_um: float) -> float | None:
        """The sharpest z at a sample point, within the plan's range of `planned_um`."""
        if not self.movable:
            return None
        microscope = self._imager.microscope
        quick = self._quick = self._quick or make_imager(
            microscope, self._imager.quick_settings(coarse=False)
        )

        def expose(z_um: float) -> np.ndarray:
            return self._runner.take(Visit.centred(x_um, y_um, z_um, quick, FOCUS)).pixels

        guess_um = self.z_at(x_um, y_um, planned_um)
        limits_um, transparent = self._limits_um(planned_um, quick), quick.format.modality == "dic"
        return find_focus(expose, guess_um, limits_um, 0.8 * self.depth_um, transparent)

    def summary(self) -> dict[str, float]:
        return {
            "points": len(self._surface),
            "rejected_points": self._surface.rejected,
            "failed_points": len(self._tried_um) - len(self._surface),
            "depth_of_field_um": self.depth_um,
        }

    @property
    def _tolerance_um(self) -> float:
        return _TOLERATED_ERROR * self.depth_um

    def _error_um(self, place: tuple[float, float]) -> float:
        return self._surface.at(*place)[1] if len(self._surface) else math.inf

    def _limits_um(self, planned_um: float, imager: Imager) -> tuple[float, float]:
        """Bounded, so that a search on glass cannot drive the objective into the slide."""
        low, high = imager.microscope.interlocks.focus_travel_um
        offsets, reach = imager.z_offsets_um(), self._spec.range_um
        return max(planned_um - reach, low - offsets[0]), min(
            planned_um + reach, high - offsets[-1]
        )

    def _centre(self, site: Site) -> tuple[float, float]:
        return centre_um(site, self._imager.format)

    @staticmethod
    def _planned(site: Site) -> float:
        return site.z_um or 0.0

    def _spot_near(self, centre: tuple[float, float]) -> tuple[float, float] | None:
        """The nearest known tissue, unless autofocus has been tried about there."""
        tissue, side_um = self._tissue_um, max(self._imager.format.size_um)
        if not len(tissue):
            return None
        distances = np.hypot(*(tissue - centre).T)
        x, y = tissue[distances.argmin()].tolist()
        tried = any(math.dist((x, y), each) < side_um / 2 for each in self._tried_um)
        return None if tried or distances.min() > side_um else (x, y)

    def _spread(self, sites: Sequence[Site]) -> list[tuple[float, ...]]:
        """Places far from each other, on tissue where it is known, starting in the middle."""
        places = self._tissue_um if len(self._tissue_um) else np.array([*map(self._centre, sites)])
        chosen = [places[np.hypot(*(places - places.mean(axis=0)).T).argmin()]]
        while len(chosen) < min(_FIRST_POINTS, len(sites)):
            gaps = np.min([np.hypot(*(places - each).T) for each in chosen], axis=0)
            chosen.append(places[gaps.argmax()])
        return [tuple(each.tolist()) for each in chosen]

    def _note_point(self, x_um: float, y_um: float, z_um: float | None) -> None:
        self._record({"event": "focus_point", "x_um": x_um, "y_um": y_um, "z_um": z_um})

    def _record(self, event: Event) -> None:
        self._apply(event)
        self._emit(event)

    def _apply(self, event: Event) -> None:
        if event["event"] == "focus_slipped":
            self._slip_um += event["by_um"]
            self._surface.shift(event["by_um"])
            return
        self._tried_um.append((event["x_um"], event["y_um"]))
        if event["z_um"] is not None:
            self._surface.add(event["x_um"], event["y_um"], event["z_um"])
