"""A connected rig in sample coordinates, with the interlocks applied to every request."""

import contextlib
import math
import sys
from collections.abc import Callable
from functools import partial

from .devices import Devices, Positioner
from .errors import DeviceError, Fault, InputError, InterlockError, Stopped, describe
from .interlocks import Interlocks
from .light import Light
from .rig import GainOutput, PowerCurve, Rig

_MOVE_GRACE_S = 2.0
_ALREADY_THERE_UM = 0.05
_SAFE_TRIES = 2


class Microscope:
    def __init__(self, rig: Rig, devices: Devices) -> None:
        self.rig, self.devices = rig, devices
        self.operator = devices.operator
        self._tuned_nm: float | None = None
        self.simulated = rig.simulation is not None or devices.simulated
        self.interlocks = Interlocks(rig, devices)
        self.light = Light(devices.gates, self.interlocks.permit_light)
        self.unrecorded_mj = 0.0
        """Light that no run has recorded: from live views, overviews and focusing."""
        self._stage_at: tuple[float, ...] | None = None
        self._focus_at: float | None = None
        self._waveplate_at: float | None = None
        self._retracted_from: float | None = None

    def claim_dose(self) -> float:
        """Hands the unrecorded light over to a run, or drops it with the slide that it fell on."""
        dose_mj, self.unrecorded_mj = self.unrecorded_mj, 0.0
        return dose_mj

    def position_um(self) -> tuple[float, float]:
        """The sample point on the optical axis."""
        return self.rig.stage.to_sample(*self.devices.stage.position_um())

    def focus_um(self) -> float:
        return self.devices.focus.position_um()[0] if self.devices.focus else 0.0

    def working_focus_um(self) -> float:
        """Where the operator left the focus. A retracted objective is not focused on anything."""
        z_um, spec = self.focus_um(), self.rig.focus
        if spec is None or abs(z_um - spec.retract_um) > spec.tolerance_um:
            return z_um
        if self._retracted_from is None:
            raise InputError("the objective is retracted; focus on the slide, or give region.z_um")
        return self._retracted_from

    def move_to(self, x_um: float, y_um: float) -> tuple[float, float]:
        """Puts a sample point on the optical axis. Returns the measured position."""
        self.interlocks.check_position(x_um, y_um)
        self._require_dark("move the stage")
        stage, spec = self.devices.stage, self.rig.stage
        target = spec.to_stage(x_um, y_um)
        settled, self._stage_at = self._stage_at, None
        again = settled is not None and math.dist(settled, target) < _ALREADY_THERE_UM
        start = settled if settled and not again else stage.position_um()
        if again and math.dist(start, target) < _ALREADY_THERE_UM:
            self._stage_at = start
            return spec.to_sample(*start)
        timeout_s = 3 * spec.move_seconds(math.dist(start, target)) + _MOVE_GRACE_S
        self._stage_at = _arrive("stage", stage, target, timeout_s, spec.tolerance_um)
        return spec.to_sample(*self._stage_at)

    def focus_to(self, z_um: float) -> None:
        self.interlocks.check_focus(z_um)
        self._drive_focus(z_um)

    def _drive_focus(self, z_um: float) -> None:
        if self.devices.focus and self.rig.focus and z_um != self._focus_at:
            self._focus_at = None
            _arrive("focus", self.devices.focus, [z_um], 10.0, self.rig.focus.tolerance_um)
            self._focus_at = z_um

    def retract(self) -> None:
        """Moves the objective clear of the slide."""
        if self.rig.focus:
            with contextlib.suppress(InputError):
                self._retracted_from = self.working_focus_um()
            self._focus_at = None
            self._drive_focus(self.rig.focus.retract_um)

    def home(self) -> None:
        """References the stage, which may cross its whole travel. The focus stays retracted."""
        self._require_dark("home the stage")
        self.retract()
        self._stage_at = None
        self.devices.stage.home()

    def require_referenced(self) -> None:
        if not self.devices.stage.referenced():
            raise InputError(
                "the stage is not referenced; clear its path, "
                "then run optibiopsy home, or scan with --home"
            )

    def power_curve(self, objective: str | None, wavelength_nm: float | None = None) -> PowerCurve:
        """Without a wavelength, at the one that the laser was last tuned to."""
        if self.rig.laser is None:
            raise InputError("the rig has no laser")
        wavelength_nm = wavelength_nm or self._tuned_nm or self.rig.laser.wavelength_nm
        return self.rig.objective(objective).power_curve(wavelength_nm)

    def set_power(self, power_mw: float, objective: str | None = None) -> None:
        self.interlocks.check_power(power_mw)
        self.turn_waveplate(self.power_curve(objective).angle_deg(power_mw))

    def tune(self, wavelength_nm: float) -> None:
        """Readies a tunable laser: tunes it, and opens its own shutter behind the rig's."""
        self.interlocks.check_wavelength(wavelength_nm)
        if laser := self.devices.laser:
            self._require_dark("tune the laser")
            laser.tune(wavelength_nm)
            self._tuned_nm = wavelength_nm
            laser.set_shutter(True)

    def set_led_current(self, current_ma: float) -> None:
        self.interlocks.check_led_current(current_ma)
        if self.devices.dimmer:
            self.devices.dimmer.set_current(current_ma)

    def protect_pmts(self) -> None:
        """Takes every PMT's gain to zero, asking the operator for those that are set by hand."""
        for pmt in self.rig.pmts:
            if isinstance(pmt.gain, GainOutput):
                self.set_gain(pmt.name, 0.0)
        if names := " and ".join(self.interlocks.unconfirmed_gains()):
            request = f"Turn the gain of the {names} PMT to zero."
            if not (self.operator.confirm and self.operator.confirm(request)):
                raise InterlockError(f"turn the {names} PMT's gain to zero, and confirm it, first")
            self.interlocks.confirm_manual_gains_off()

    def wake_pmts(self) -> None:
        """Has the operator restore the hand-set gains, if they were turned down for a camera."""
        names, confirm = " and ".join(self.interlocks.release_manual_gains()), self.operator.confirm
        if names and confirm and not confirm(f"Turn the gain of the {names} PMT back up."):
            raise Stopped("the operator left the gain at zero")

    def recalibrated(self, rig: Rig) -> None:
        """Takes over another rig's objectives. Imagers made from now on use them."""
        self.rig = self.rig.replace(objectives=rig.objectives)

    def turn_waveplate(self, angle_deg: float) -> None:
        """Knows nothing of the power limit: all but a power calibration use `set_power`."""
        if self.devices.waveplate and angle_deg != self._waveplate_at:
            self._waveplate_at = None
            self.devices.waveplate.turn_to(angle_deg)
            self._waveplate_at = angle_deg

    def set_gain(self, name: str, volts: float) -> None:
        self.interlocks.check_gain(name, volts, self.light.source)
        assert self.devices.pmts
        self.interlocks.gains_v.pop(name, None)
        self.devices.pmts.set_gain(name, volts)
        self.interlocks.gains_v[name] = volts

    def _require_dark(self, action: str) -> None:
        if self.light.source is not None:
            raise InterlockError(f"cannot {action} while the {self.light.source} is on")

    def make_safe(self) -> None:
        """Light off, PMT gain down, stage stopped, mirrors parked, least laser power.

        Every step is tried whatever happens to the others; then the failures are raised together.
        """
        self._stage_at = self._focus_at = self._waveplate_at = None
        devices = self.devices
        steps: list[Callable[[], None]] = [self.light.off]
        for pmt in self.rig.pmts:
            if isinstance(pmt.gain, GainOutput):
                steps.append(partial(self.set_gain, pmt.name, 0.0))
        if laser := devices.laser:
            steps.insert(1, partial(laser.set_shutter, False))
        if devices.dimmer:
            steps.insert(1, partial(devices.dimmer.set_current, 0.0))
        if devices.scanner:
            steps.append(devices.scanner.park)
        steps += [drive.stop for drive in (devices.stage, devices.focus) if drive]
        steps.append(self._dim_laser)
        if problems := [problem for step in steps if (problem := _attempt(step))]:
            raise Fault(f"the rig may not be safe: {'; '.join(problems)}")

    def make_safe_on_leaving(self) -> None:
        """For a `finally`: a failure here is added to the one in flight, and does not hide it."""
        in_flight = sys.exception()
        try:
            self.make_safe()
        except Fault as error:
            if in_flight is None or isinstance(in_flight, Stopped):
                raise
            in_flight.add_note(str(error))

    def _dim_laser(self) -> None:
        with contextlib.suppress(InputError):  # with no calibration, the dark angle is unknown
            curve = self.power_curve(None)
            self.turn_waveplate(curve.angle_deg(curve.min_mw))


def _attempt(step: Callable[[], None]) -> str | None:
    """Returns what went wrong, if anything. Even Ctrl-C does not cut the safe state short."""
    problem = None
    for _ in range(_SAFE_TRIES):
        try:
            return step()
        except InterlockError as error:
            return str(error)
        except (Exception, KeyboardInterrupt) as error:
            problem = describe(error)
    return problem


def _arrive(
    name: str,
    drive: Positioner,
    target: tuple[float, ...] | list[float],
    timeout_s: float,
    tolerance_um: float,
) -> tuple[float, ...]:
    try:
        drive.move_to(target, timeout_s)
        position = drive.position_um()
    except BaseException:
        with contextlib.suppress(DeviceError):
            drive.stop()
        raise
    if (error := math.dist(position, target)) > tolerance_um:
        raise DeviceError(f"the {name} stopped {error:.1f} µm from its target")
    return position
