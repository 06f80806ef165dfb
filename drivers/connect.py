"""From a rig file to connected instruments, light first."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ..acquire.devices import Device, Devices, Gate
from ..acquire.errors import DeviceError, Fault, InputError
from ..acquire.light import LASER
from ..acquire.locks import exclusive
from ..acquire.microscope import Microscope
from ..acquire.rig import Rig
from ..acquire.rig.instruments import Instrument
from .guardian import GuardedGate
from .registry import open_driver

if TYPE_CHECKING:
    from .ni.board import Board


class Connection:
    """Opens every instrument that it can, and remembers why the others failed."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.opened: dict[str, Any] = {}
        self.problems: dict[str, str] = {}
        self._board: Board | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Connection":
        with contextlib.ExitStack() as undo:
            undo.push(self)
            for resource in _resources(self.rig):
                self._stack.enter_context(exclusive(resource, self.rig.name))
            self._open_all()
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        # Closing a network port takes pyserial 0.3 s, so the instruments close side by side.
        with self._stack, ThreadPoolExecutor(len(self.opened) + 1) as pool:
            list(pool.map(_close, self.opened.values()))

    def _open(self, name: str, opener: Callable[[], Any]) -> None:
        try:
            self.opened[name] = opener()
        except (DeviceError, InputError) as error:
            self.problems[name] = str(error)

    def _open_all(self) -> None:
        rig, board = self.rig, self._open_board()
        if rig.shutter and (board or not rig.shutter.gate_line):
            self._open(f"{LASER} gate", lambda: self._laser_gate(board))
        if board and rig.pmts:
            from .ni.pmts import NiPmts

            self._open("pmts", lambda: NiPmts(board, rig.pmts))
        if board and (mirrors := rig.scanner):
            from .ni.scanner import NiScanner

            self._open("scanner", lambda: NiScanner(board, mirrors, rig.pmts))
        for kind in ("stage", "focus", "waveplate"):
            if spec := getattr(rig, kind):
                self._open(kind, lambda kind=kind, spec=spec: open_driver(kind, spec))

    def _open_board(self) -> "Board | None":
        if self.rig.daq:
            from .ni.board import Board

            try:
                self._board = self._stack.enter_context(contextlib.closing(Board(self.rig.daq)))
            except DeviceError as error:
                self.problems["daq"] = str(error)
        return self._board

    def _laser_gate(self, board: "Board | None") -> Gate:
        spec, lease_s = self.rig.shutter, self.rig.limits.lease_s
        assert spec
        if not (board and spec.gate_line):
            return GuardedGate(spec, lease_s)
        from .ni.gate import LineGate, WatchedLines

        lines = WatchedLines(board, [spec.gate_line], lease_s)
        self._stack.callback(lines.close)
        return LineGate(lines, spec.gate_line, open_driver("shutter", spec))

    def devices(self) -> Devices:
        if self.problems:
            raise InputError(
                f"cannot connect to {self.rig.name}: {next(iter(self.problems.values()))}"
            )
        gates = {
            name.removesuffix(" gate"): d for name, d in self.opened.items() if " gate" in name
        }
        others = {name: device for name, device in self.opened.items() if " gate" not in name}
        return Devices(**others, gates=gates, simulated=bool(self._board and self._board.simulated))


@contextlib.contextmanager
def connect(rig: Rig) -> Iterator[Microscope]:
    """The rig, made safe on the way in and on every way out."""
    with Connection(rig) as connection:
        try:
            microscope = Microscope(rig, connection.devices())
            microscope.make_safe()
        except Fault as error:
            raise InputError(f"cannot connect to {rig.name}: {error}") from error
        try:
            yield microscope
        finally:
            microscope.make_safe_on_leaving()


def _close(device: Device) -> None:
    with contextlib.suppress(DeviceError):
        device.close()


def _resources(rig: Rig) -> list[str]:
    """What only one program may hold, however many rig files name it."""
    ports = {spec.port for _, spec in rig if isinstance(spec, Instrument) and spec.port}
    boards = {f"{rig.daq.grpc_address or ''}/{rig.daq.device}"} if rig.daq else set()
    return sorted({name.lower() for name in ports | boards})
