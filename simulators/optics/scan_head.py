"""From mirror voltages to PMT voltages."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..daq.board import Generation
from ..world import World
from .mirrors import UM_PER_V, Mirrors
from .two_photon import PHOTONS_PER_US, REFERENCE_MW, TwoPhotonOptics

LASER = "laser"
REFERENCE_GAIN_V = 0.7
_GAIN_EXPONENT = 6.6
_VOLTS_AT_UNIT_BRIGHTNESS = 0.15
_DARK_PHOTONS_PER_US = 1e-3
_STRAY_BRIGHTNESS = 12.0
_TRIP_V = 4.0


class ScanHead:
    """Two mirrors, the objective, and a PMT each for TPF and SHG."""

    def __init__(
        self,
        world: World,
        mirrors: Mirrors,
        power_mw: Callable[[float], float],
        outputs: Sequence[str],
    ) -> None:
        self._world, self.mirrors, self._power_mw, self._outputs = world, mirrors, power_mw, outputs
        self._optics = TwoPhotonOptics(world)
        self._random = np.random.default_rng([world.seed, 1])
        self.gains_v = [0.0, 0.0]
        self.tripped = [False, False]
        self._held_v = np.zeros(2)
        self._volts: np.ndarray | None = None
        self._servo_tripped = False
        self._drops_out = False
        self._pitch_um = 0.5

    def set_gain(self, channel: int, volts: float) -> None:
        if volts != self.gains_v[channel]:
            self.gains_v[channel] = volts
            self._world.log("pmt_gain", channel=channel, volts=volts)

    def is_tripped(self, channel: int) -> bool:
        if channel == 0 and self._world.faults.strikes("pmt-trip"):
            self.tripped[0] = True
        return self.tripped[channel]

    def begin(self, generation: Generation, held_v: dict[str, float]) -> None:
        """The board starts a waveform. A tripped servo holds its mirrors still."""
        if list(generation.outputs) != list(self._outputs):
            return
        volts, self._held_v = generation.volts, np.array([held_v[name] for name in self._outputs])
        faults, lit = self._world.faults, self._world.lit()
        if lit and faults.strikes("mirror-drift"):
            self.mirrors = dataclasses.replace(self.mirrors, lag_s=self.mirrors.lag_s + 6e-6)
        self._drops_out = lit and faults.strikes("light-dropout")
        if volts is self._volts:
            self._servo_tripped |= self.mirrors.jolted(volts[:, 0], self._held_v)
        else:
            self._volts = volts
            self._servo_tripped = self.mirrors.overdriven(volts, self._held_v, generation.rate_hz)
            swept_um2 = float(np.prod(np.ptp(volts, axis=1))) * UM_PER_V**2
            spacing_um = math.sqrt(2 * swept_um2 / volts.shape[1])
            self._pitch_um = 2.0 ** math.floor(math.log2(max(spacing_um, 0.25)) + 0.1)
        if self._servo_tripped:
            self._world.log("galvo_trip")

    def pmt_volts(
        self, channel: int, times: np.ndarray, rate_hz: float, generation: Generation | None
    ) -> np.ndarray:
        """The amplifier's output: negative for light, and averaged over each sample's interval."""
        world = self._world
        brightness = np.zeros(len(times))
        lit = world.light(LASER).at(times)
        if self._drops_out and generation:
            lit = lit * (times < (generation.began + generation.ends) / 2)
        if lit.any():
            if generation and generation.volts is self._volts and not self._servo_tripped:
                first = (times[0] - generation.began) * rate_hz
                beam = self.mirrors.beam_um(generation.volts, rate_hz, first, len(times))
            else:
                beam = (np.array(self.mirrors.um_per_v) @ self._held_v)[:, None] + 0 * times
            excitation = (self._power_mw(times[-1]) / REFERENCE_MW) ** 2
            brightness = (
                self._optics.brightness(channel, beam, times, self._pitch_um) * lit * excitation
            )
            if world.faults.strikes("pmt-saturation"):
                brightness += _STRAY_BRIGHTNESS
        per_unit = PHOTONS_PER_US * 1e6 / rate_hz
        photons = self._random.poisson(
            per_unit * (brightness + _DARK_PHOTONS_PER_US / PHOTONS_PER_US)
        )
        gain = (self.gains_v[channel] / REFERENCE_GAIN_V) ** _GAIN_EXPONENT
        volts = photons * (-_VOLTS_AT_UNIT_BRIGHTNESS * gain / per_unit)
        if -volts.mean() > _TRIP_V and not self.tripped[channel]:
            self.tripped[channel] = True
            world.log("pmt_trip", channel=channel)
        return volts * (not self.is_tripped(channel))

    def warm_up(self) -> None:
        """Compiles the kernels, so that the first frame comes on time."""
        beam = self.mirrors.beam_um(np.zeros((2, 4)), 1e5, 0.0, 4)
        self._optics.brightness(0, beam, np.zeros(4), 0.5)
