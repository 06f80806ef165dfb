"""Time `batch fibrosis` on a Dask cluster of one single-thread worker, and then of two.

The target is 1.7 times as fast on two. The same cohort then runs on this machine's cores, with no
Dask. Each time is the whole command. The cohort is copies of one simulated liver.
"""

import argparse
import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import COMMAND, describe_machine, run_command
from distributed import Client
from fibrosis_livers import write_livers

DASK = [sys.executable, "-m", "dask"]
LOCAL = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def running(*command: str) -> Iterator[None]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def make_cohort(folder: Path, slides: int, side_px: int) -> list[Path]:
    pixel_um = 0.78125
    write_livers(folder, range(3, 4), pixel_um, (side_px * pixel_um,) * 2)
    names = (folder / f"case{n}.ome.tif" for n in range(slides))
    return [Path(shutil.copy(folder / "liver3.ome.tif", name)) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=20)
    parser.add_argument("--side-px", type=int, default=3072)
    given = parser.parse_args()
    describe_machine()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = make_cohort(folder / "cohort", given.slides, given.side_px)

        def seconds(out: str, inputs: list[Path], *options: str) -> float:
            arguments = [*COMMAND, "batch", "fibrosis", *inputs, "--out", folder / out, *options]
            return run_command(arguments, stderr=subprocess.DEVNULL).seconds

        seconds("compiling", inputs[:1])
        worker = [*DASK, "worker", address, "--host", "127.0.0.1", "--nthreads", "1", *LOCAL]
        with contextlib.ExitStack() as cluster:
            cluster.enter_context(running(*DASK, "scheduler", "--host", address, *LOCAL))
            times = []
            for count in (1, 2):
                cluster.enter_context(running(*worker))
                with Client(address, timeout=60) as client:
                    client.wait_for_workers(count)
                times.append(seconds(f"dask{count}", inputs, "--scheduler", address))
        (one, two), local, again = times, seconds("local", inputs), seconds("local", inputs)
    print(f"{given.slides} slides of {given.side_px} px")
    print(f"Dask, one worker: {one:.1f} s; two: {two:.1f} s ({one / two:.2f} times)")
    print(f"local cores: {local:.1f} s ({one / local:.2f} times); a rerun: {again:.1f} s")


if __name__ == "__main__":
    main()
