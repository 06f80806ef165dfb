"""A multiphoton slide scanner, on a board with a watchdog or on the paper's PCI-MIO."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..bench import Bench
from ..daq.board import PCI_MIO_16E_1, PCIE_6363, Wiring
from ..mechanics import Drive, Motion
from ..optics.mirrors import MAX_ACCELERATION_UM_PER_S2, MAX_SPEED_UM_PER_S, UM_PER_V, Mirrors
from ..optics.scan_head import LASER, REFERENCE_GAIN_V, ScanHead
from ..serial.ell14 import Ell14
from ..serial.sc10 import Sc10

NOMINAL_LAG_US = 150.0
_LAG_SPREAD_US = 12.0
_WAVEPLATE = Drive(speed=430.0, acceleration=1e5, settle_s=0.02)
_POWER = {"wavelength_nm": 785.0, "min_mw": 0.2, "max_mw": 120.0, "peak_deg": 12.5}
_GATE_LINE = "port0/line0"


def true_lag_us(seed: int) -> float:
    """The rig file gives only the nominal lag, as a real one would."""
    return NOMINAL_LAG_US + _LAG_SPREAD_US * np.random.default_rng([seed, 3]).uniform(-1, 1)


def build(bench: Bench, watchdog: bool) -> dict[str, Any]:
    world = bench.world
    waveplate = Motion(world.clock, _WAVEPLATE, [_POWER["peak_deg"]])

    def power_mw(moment: float) -> float:
        turned = math.radians(waveplate.at(np.array([moment]))[0, 0] - _POWER["peak_deg"])
        return _POWER["min_mw"] + (_POWER["max_mw"] - _POWER["min_mw"]) * math.cos(2 * turned) ** 2

    head = ScanHead(world, Mirrors(true_lag_us(world.seed) * 1e-6), power_mw, ("ao0", "ao1"))
    head.warm_up()
    shutter = Sc10(world, LASER)
    wiring = Wiring(lines_out={_GATE_LINE: shutter.set_gate}, on_waveform=head.begin)
    pmts = []
    for channel, name in enumerate(("TPF", "SHG")):
        pmt: dict[str, Any] = {"name": name, "input": f"ai{channel}", "gain": "manual"}
        pmt["trip_line"] = f"port0/line{channel + 4}"
        wiring.inputs[pmt["input"]] = partial(head.pmt_volts, channel)
        wiring.lines_in[pmt["trip_line"]] = partial(head.is_tripped, channel)
        if watchdog:
            pmt["gain"] = {"output": f"ao{channel + 2}", "volts": REFERENCE_GAIN_V}
            wiring.outputs[pmt["gain"]["output"]] = partial(head.set_gain, channel)
        else:  # the galvos take both of this board's outputs
            head.gains_v[channel] = REFERENCE_GAIN_V
        pmts.append(pmt)
    return {
        "objectives": {
            "10x": {"na": 0.45, "scan_um_per_v": (UM_PER_V, -UM_PER_V), "power": [_POWER]}
        },
        "stage": bench.pi_stage(),
        "focus": bench.pi_focus(),
        "daq": bench.daq(PCIE_6363 if watchdog else PCI_MIO_16E_1, wiring),
        "scanner": {
            "max_v": 10,
            "max_speed_v_per_s": MAX_SPEED_UM_PER_S / UM_PER_V,
            "max_acceleration_v_per_s2": MAX_ACCELERATION_UM_PER_S2 / UM_PER_V,
            "lag_us": NOMINAL_LAG_US,
        },
        "pmts": pmts,
        "laser": {"wavelength_nm": _POWER["wavelength_nm"]},
        "shutter": {
            "driver": "sc10",
            "port": bench.serial("shutter", shutter),
            "gate_line": _GATE_LINE if watchdog else None,
        },
        "waveplate": {
            "driver": "ell14",
            "port": bench.serial("waveplate", Ell14(world, waveplate)),
        },
    }
