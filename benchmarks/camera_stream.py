"""Continuous full colour frames from the simulated camera, beside bare pymmcore-plus.

optibiopsy delivers every frame upright, by channel, under a light lease. The bare library only
pops the same camera's frames from its buffer. Memory is that of all processes together.
"""

import argparse
import contextlib
import time
from collections.abc import Iterator

import numpy as np
import psutil
from common import describe_machine, memory_mb

from optibiopsy.acquire.modalities import make_imager
from optibiopsy.acquire.modalities.camera import CameraImager
from optibiopsy.acquire.plan.camera import DuvSettings
from optibiopsy.workflows import Rig, open_rig, simulator


def ours(rig: Rig, exposure_ms: float) -> Iterator[np.ndarray]:
    with open_rig(rig) as microscope:
        imager = make_imager(microscope, DuvSettings(exposure_ms=exposure_ms))
        assert isinstance(imager, CameraImager)
        imager.prepare()
        microscope.move_to(1500, 1200)
        yield from imager.stream(lambda: None, every_frame=True)


def bare(rig: Rig, exposure_ms: float) -> Iterator[np.ndarray]:
    from pymmcore_plus.experimental.unicore import UniMMCore

    from optibiopsy.simulators.camera.devices import SimulatedCamera

    assert rig.micro_manager
    core = UniMMCore()
    core.loadPyDevice(
        "Camera", SimulatedCamera(**rig.micro_manager.python_devices["Camera"].options)
    )
    core.initializeDevice("Camera")
    core.setCameraDevice("Camera")
    core.setExposure(exposure_ms)
    core.setCircularBufferMemoryFootprint(486)  # 32 whole frames
    core.startSequenceAcquisition(2**31 - 1, 0, True)
    try:
        while not core.isBufferOverflowed():
            if core.getRemainingImageCount():
                yield core.popNextImage()
            else:
                time.sleep(0.001)
        raise SystemExit("the bare library's buffer overflowed")
    finally:
        core.unloadAllDevices()


def measure(name: str, frames: Iterator[np.ndarray], seconds: float) -> float:
    memory, count = [], 0
    with contextlib.closing(frames):
        next(frames)
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            next(frames)
            count += 1
            if elapsed >= (len(memory) + 1) * seconds / 7:
                memory.append(memory_mb(psutil.Process()))
    sizes = " ".join(f"{mb:.0f}" for mb in memory)
    print(f"{name:<15}{count / elapsed:5.1f} frames/s; memory along the way, in MB: {sizes}")
    return count / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for each (default 60)")
    parser.add_argument("--exposure-ms", type=float, default=30, help="sets the camera's rate")
    options = parser.parse_args()
    describe_machine()
    with simulator("duv") as rig:
        rates = [
            measure(name, source(rig, options.exposure_ms), options.seconds)
            for name, source in (("optibiopsy", ours), ("pymmcore-plus", bare))
        ]
    print(f"ratio {rates[0] / rates[1]:.2f}")


if __name__ == "__main__":
    main()
