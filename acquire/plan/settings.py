"""What the settings of every modality share."""

from pydantic import Field, PositiveFloat

from ..spec import Spec


class ZStack(Spec):
    """Planes centred on the focus, in order of rising z."""

    planes: int = Field(ge=1, le=1000)
    step_um: PositiveFloat

    def offsets_um(self) -> list[float]:
        return [(plane - (self.planes - 1) / 2) * self.step_um for plane in range(self.planes)]


class Settings(Spec):
    objective: str | None = None
    """Left out, the rig's first."""
    z_stack: ZStack | None = None

    def z_offsets_um(self) -> list[float]:
        return self.z_stack.offsets_um() if self.z_stack else [0.0]
