"""Install a wheel, and a git+file:// URL, into new environments, and use them with no network.

Both come from the last commit. In each, away from the checkout and its data, this runs the demo and
every bundled model, and the install command that a missing extra names.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

CAMERA = {"roi_px": [0, 0, 1400, 1400]}
SCANS = {
    "colon-he": ("brightfield", "colon", "classify", CAMERA),
    "lymph-node-he": ("brightfield", "lymph-node", "classify", CAMERA),
    "mitosis-he": ("brightfield", "colon-carcinoma", "mitosis", CAMERA),
    "mitosis-itm2c-he": ("brightfield", "colon-carcinoma", "mitosis", CAMERA),
    "mitosis-mitm3-sim": (
        "multispectral",
        "colon-carcinoma",
        "mitosis",
        {"roi_px": [0, 0, 512, 512]},
    ),
    "colon-multiphoton-sim": ("multiphoton", "colon", "map", {"pixels": 512, "dwell_us": 2}),
    "lymph-node-duv-sim": ("duv", "lymph-node", "map", CAMERA),
}
"""For each model: the simulator, specimen, module and settings of a scan that it can read."""

NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "localhost", "::1"):
            with open(os.environ["NETWORK_LOG"], "a") as log:
                print(address[0], file=log)
            raise OSError("there is no network")

sys.addaudithook(refuse)
"""
"""A sitecustomize.py, so that it holds in every child process too."""


def run(*command: object, status: int = 0, **options: object) -> str:
    words = [str(each) for each in command]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", check=False, **options)
    if done.returncode != status:
        sys.exit(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


COMMIT = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()


class Environment:
    def __init__(self, folder: Path, source: object, lender: "Environment | None") -> None:
        venv.create(folder / "venv", with_pip=True)
        self.scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.python, self.work = self.scripts / "python", folder / "dossier d'essai é"
        self.packages = Path(self._ask("import sysconfig; print(sysconfig.get_path('purelib'))"))
        run(self.python, "-m", "pip", "install", source, *["--no-deps"] * bool(lender))
        if lender:
            (self.packages / "lent.pth").write_text(str(lender.packages), encoding="utf-8")
        self.work.mkdir()
        (self.work / "sitecustomize.py").write_text(NO_NETWORK, encoding="utf-8")
        self._network_log = self.work / "network.log"

    def _ask(self, code: str) -> str:
        return run(self.python, "-I", "-c", code).strip()

    def optibiopsy(self, *arguments: object, status: int = 0) -> str:
        private = {"PYTHONPATH": self.work, "HF_HOME": self.work, "NETWORK_LOG": self._network_log}
        variables = os.environ | {name: str(path) for name, path in private.items()}
        command = self.scripts / "optibiopsy"
        text = run(command, *arguments, status=status, cwd=self.work, env=variables)
        if self._network_log.exists():
            sys.exit(f"{arguments} asked for {self._network_log.read_text()}")
        return text

    def check_demo(self) -> None:
        self.optibiopsy("demo", "--headless")
        print(" ", self.optibiopsy("verify", "demo-run").strip())
        home = self._ask("import optibiopsy.gui.app as app; print(app.__file__)")
        assert Path(home).is_relative_to(self.packages), home

    def check_models(self) -> None:
        cards = self.packages.glob("optibiopsy/**/bundled/*/card.json")
        models = sorted(card.parent.name for card in cards)
        expected = run("git", "-C", ROOT, "ls-tree", "-r", "--name-only", COMMIT).count(
            "/card.json"
        )
        if len(models) != expected or not set(models) <= set(SCANS):
            sys.exit(f"of {expected} bundled models, {models} are installed; SCANS has {[*SCANS]}")
        for model in models:
            preset, specimen, module, settings = SCANS[model]
            plan = {
                "modality": preset.replace("multispectral", "brightfield"),
                "region": {"x_um": 1000, "y_um": 800, "rows": 1, "columns": 1},
                "settings": settings,
                "analyses": [{"module": module, "model": model}],
                "survey": False,
            }
            (self.work / "plan.yaml").write_text(json.dumps(plan), encoding="utf-8")
            simulator = "--rig", f"sim:{preset}", "--specimen", specimen, "--fast"
            self.optibiopsy("scan", "plan.yaml", *simulator, "--out", model)
            summary = json.loads(
                (self.work / model / f"analysis/{module}/summary.json").read_bytes()
            )
            assert summary["settings"]["model"] == model, summary
            print(f"  {model} ran in {module}")

    def check_missing_extra(self) -> None:
        """With Dask missing, nothing is asked of the scheduler's address."""
        arguments = (
            "batch",
            "survey",
            "demo-run",
            "--out",
            "cohort",
            "--scheduler",
            "127.0.0.1:8786",
        )
        command = self.optibiopsy(*arguments, status=2).partition("extra: ")[2].strip()
        run(self.python, "-m", *shlex.split(command))
        self._ask("import distributed")
        print(f"  a missing extra names a command that works: {command}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="the second environment borrows the first's dependencies",
    )
    parser.add_argument("--keep", type=Path, help="a new folder to leave the environments in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, url = (given.keep or Path(name)).absolute(), f"git+{ROOT.as_uri()}@{COMMIT}"
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, url)
        (wheel,) = folder.glob("*.whl")
        first = Environment(folder / "wheel", wheel, None)
        second = Environment(folder / "git", url, first if given.quick else None)
        titles = f"{wheel.name}, {wheel.stat().st_size / 1e6:.0f} MB", url
        for title, environment in zip(titles, (first, second), strict=True):
            print(title, flush=True)
            environment.check_demo()
            environment.check_models()
        second.check_missing_extra()


if __name__ == "__main__":
    main()
