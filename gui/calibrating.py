"""The Calibrate menu: every calibration that suits the connected rig."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QMenu, QWidget

from ..acquire.microscope import Microscope
from ..acquire.runner import Control
from ..workflows.calibrating import CALIBRATIONS, Outcome, run_calibration
from .dialogs import Question, show_picture
from .forms import SchemaForm
from .hub import Hub


class CalibrateMenu(QMenu):
    def __init__(self, window: QWidget, hub: Hub) -> None:
        super().__init__("&Calibrate", window)
        self._window, self.hub = window, hub
        self.entries = {name: self.addAction(f"{c.title}…") for name, c in CALIBRATIONS.items()}
        for name, entry in self.entries.items():
            entry.triggered.connect(partial(self._ask, name))
        self.aboutToShow.connect(self._suit_rig)

    def _suit_rig(self) -> None:
        microscope = self.hub.session.microscope
        for name, entry in self.entries.items():
            entry.setVisible(microscope is None or CALIBRATIONS[name].suits(microscope.rig))
            entry.setEnabled(self.hub.ready)

    def _ask(self, name: str, *_: Any) -> None:
        hub, calibration, values = self.hub, CALIBRATIONS[name], dict[str, Any]()

        def start() -> None:
            settings = calibration.settings.parse(values, calibration.title)

            def work(microscope: Microscope, control: Control) -> Outcome:
                ask = hub.session.ask_text
                return run_calibration(
                    name, microscope, settings, hub.rig_file, control.checkpoint, ask
                )

            hub.do("Calibrating", work, show)

        def show(outcome: Outcome) -> None:
            text = f"{outcome.message}\nSaved as {outcome.file}."
            show_picture(self._window, calibration.title, text, outcome.plot)
            hub.inspect()

        schema = calibration.settings.model_json_schema()
        text = " ".join(schema.get("description", "").split())
        text += " The result is saved beside the rig file, and applies from then on."
        body = SchemaForm(schema, values, most=8)
        Question(self._window, calibration.title, text.strip(), {"Calibrate": start}, body)
