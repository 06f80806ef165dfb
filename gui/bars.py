"""What is always in sight: the light, the progress, the stop button, and the latest message."""

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFrame, QProgressBar, QSizePolicy, QWidget

from ..workflows.console.session import CHECKING
from ..workflows.preflight import duration
from .hub import Hub
from .widgets import button, column, label, row, set_role

_NOTICE_MS = 30_000
_ERRANDS = {
    "analyze": "Analysing",
    "explain": "Computing Grad-CAM",
    "export": "Exporting",
    "rebuild": "Rebuilding the results",
}


class StatusBar(QWidget):
    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self._hub = hub
        self.light, self.simulated = label("", "dark"), label("SIMULATED", "simulated")
        self.light.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.light.setMinimumWidth(self.fontMetrics().horizontalAdvance("●  SHUTTER OPEN") + 20)
        self.status, self.remaining = label("", "title"), label("", "muted")
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress = QProgressBar()
        self.progress.setTextVisible(False)
        self.pause = button("Pause", self._toggle_pause, "Waits in the dark after this tile.")
        self.cancel = button("Cancel", hub.assistant.close, "Abandons the analysis or export.")
        self.stop = button("STOP  (Esc)", hub.session.stop, "Light off and stage halted.", "stop")
        words = row(self.status, self.remaining)
        words.setStretchFactor(self.status, 1)
        middle = column(words, self.progress)
        middle.setContentsMargins(10, 0, 10, 0)
        layout = row(
            self.light, self.simulated, middle, self.cancel, self.pause, self.stop, margin=6
        )
        layout.setStretchFactor(middle, 1)
        self.setLayout(layout)
        hub.ticked.connect(self._refresh)
        self._refresh()

    def _toggle_pause(self) -> None:
        if scan := self._hub.session.scan:
            scan.control.resume() if scan.control.state == "paused" else scan.control.pause()

    def _refresh(self) -> None:
        hub, session = self._hub, self._hub.session
        source, microscope, scan = session.light, session.microscope, session.scan
        self.light.setText(f"●  {source.upper()} ON" if source else "○  Light off")
        set_role(self.light, "lit" if source else "dark")
        review = hub.reviewing.review
        simulated = (microscope and microscope.simulated) or (review and review.manifest.simulated)
        self.simulated.setVisible(bool(simulated))
        text, done, total, remaining = self._state()
        self.status.setText(text)
        self.remaining.setText(remaining)
        self.progress.setMaximum(total)
        self.progress.setValue(done)
        acquiring = scan and hub.progress and hub.progress.total and not hub.progress.finishing
        self.pause.setEnabled(bool(acquiring))
        self.pause.setText("Resume" if scan and scan.control.state == "paused" else "Pause")
        self.cancel.setVisible(hub.assistant.errand in _ERRANDS)

    def _state(self) -> tuple[str, int, int, str]:
        """The words, the bar's value and maximum (0 while unknown), and the time left."""
        hub, session, progress = self._hub, self._hub.session, self._hub.progress
        if progress and not progress.total:
            return "Preflight: checking the rig and loading the models", 0, 0, ""
        if progress and progress.finishing:
            return "Finishing the mosaic and the analyses", progress.done, progress.total, ""
        if progress:
            pausing = session.scan and session.scan.control.state == "paused"
            verb = (
                "Paused"
                if progress.paused
                else "Pausing after this tile"
                if pausing
                else "Scanning"
            )
            left = f"{duration(progress.seconds_left)} left"
            text = f"{verb}: {progress.done} of {progress.total} tiles"
            return (not pausing and progress.aside) or text, progress.done, progress.total, left
        if session.busy:
            return f"{session.activity}…", *hub.steps_done, ""
        if errand := _ERRANDS.get(hub.assistant.errand or ""):
            return f"{errand}…", *hub.assistant.progress, ""
        if session.live_settings:
            return "Live", 0, 1, ""
        if session.activity not in (None, CHECKING):
            return f"{session.activity}…", 0, 1, ""
        return (
            f"Ready: {session.microscope.rig.name}"
            if session.microscope
            else "No rig is connected",
            0,
            1,
            "",
        )


class Banner(QFrame):
    """An error stays until it is dismissed or another error comes; a notice goes by itself."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self.text, self.is_error = label(wrap=True), False
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = row(self.text, button("Dismiss", lambda: self.say("", False)), margin=6)
        layout.setContentsMargins(14, 5, 6, 5)
        layout.setStretchFactor(self.text, 1)
        self.setLayout(layout)
        self.hide()
        hub.said.connect(self.say)
        self._expiry = QTimer(self)
        self._expiry.setSingleShot(True)
        self._expiry.timeout.connect(lambda: self.say("", False))

    def say(self, text: str, error: bool) -> None:
        if error or not text or not self.is_error:
            self.is_error = error
            self.text.setText(text)
            set_role(self, "error" if error else "notice")
            self.setVisible(bool(text))
            self._expiry.stop() if error or not text else self._expiry.start(_NOTICE_MS)
