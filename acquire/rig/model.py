"""The rig as a whole."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from ..errors import InputError
from ..spec import Span, Spec, unknown, versions_up_to
from .instruments import Daq, Focus, GainOutput, Laser, Pmt, Scanner, Shutter, Stage, Waveplate
from .objective import Objective


class Limits(Spec):
    """What no plan and no operator may exceed. The devices' own limits apply as well."""

    power_mw: PositiveFloat = 50.0
    pmt_control_v: PositiveFloat = 0.9
    stage_x_um: Span | None = None
    """In the stage's own coordinates, like stage_y_um."""
    stage_y_um: Span | None = None
    focus_um: Span | None = None
    lease_s: float = Field(default=0.75, ge=0.1, le=30)
    """Light goes off this long after the acquisition last made progress."""
    saturated_share: float = Field(default=0.25, gt=0, le=1)
    """A PMT that clips on this share of its samples for saturated_s closes the shutter."""
    saturated_s: PositiveFloat = 0.2


class Simulation(Spec):
    """Present in a rig file that a simulator wrote."""

    preset: str
    specimen: str
    seed: int
    host_faults: tuple[str, ...] = ()
    """Faults of the computer, which no instrument can cause, for the scan to act out."""


class Rig(Spec):
    format_version: Annotated[int, versions_up_to(1)] = 1
    name: str
    simulation: Simulation | None = None
    objectives: dict[str, Objective] = Field(min_length=1)
    """The first is used when a plan names none."""
    limits: Limits = Limits()
    stage: Stage
    focus: Focus | None = None
    daq: Daq | None = None
    scanner: Scanner | None = None
    pmts: tuple[Pmt, ...] = ()
    laser: Laser | None = None
    shutter: Shutter | None = None
    waveplate: Waveplate | None = None

    @model_validator(mode="after")
    def _wiring_is_possible(self) -> Self:
        terminals = self.daq_terminals()
        if terminals and self.daq is None:
            raise ValueError(f"{terminals[0]} is on a DAQ board, but there is no daq section")
        for kind, names in (("terminal", terminals), ("PMT name", [p.name for p in self.pmts])):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"the {kind} {twice[0]} is used twice")
        return self

    def daq_terminals(self) -> list[str]:
        used = [self.scanner.x_output, self.scanner.y_output] if self.scanner else []
        used += [pmt.input for pmt in self.pmts] + [pmt.trip_line for pmt in self.pmts]
        used += [pmt.gain.output for pmt in self.pmts if isinstance(pmt.gain, GainOutput)]
        used.append(self.shutter.gate_line if self.shutter else None)
        return [name.lower() for name in used if name]

    def objective_name(self, name: str | None) -> str:
        if name is not None and name not in self.objectives:
            raise InputError(unknown("objective", name, list(self.objectives)))
        return name or next(iter(self.objectives))

    def objective(self, name: str | None) -> Objective:
        return self.objectives[self.objective_name(name)]

    def require(self, modality: str, *sections: str) -> None:
        if missing := [section for section in sections if not getattr(self, section)]:
            raise InputError(
                f"the rig {self.name!r} cannot do {modality}: it has no {', '.join(missing)}"
            )
