"""`pv_gis:setup`: gives the core a Python environment of its own."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
)
from qgis.PyQt.QtCore import QLockFile

from .base import FOLDER, Algorithm, Page, tr
from .child import Ending, core_variables, run_child
from .environment import core_python, private_folder, python_in, qgis_python, remember

PAGE = Page(
    "Set up PV Inspection",
    "Getting started",
    (
        "Downloads the packages that PV Inspection runs on. Run it once; it takes a few minutes.",
        "They take about 800 MB, in a private folder of your QGIS profile. No administrator rights are needed, and "
        "QGIS's own Python is not changed. If it fails or you cancel it, run it again.",
        "Training adds PyTorch, which can take several GB more. Inspections don't need it.",
        "Under Advanced you can name an environment of your own instead, such as one with Detectron2 and PyRadiomics. "
        "Nothing is installed into it.",
    ),
)
# Bytecode is compiled on first use instead, which halves the installation time.
PIP_INSTALL = ("-m", "pip", "install", "--only-binary=:all:", "--no-compile")
# Without the version notice, pip's last line is the reason for a failure.
CHILD_VARIABLES = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off", "PYTHONUNBUFFERED": "1"}
CORE_IMPORTS = "import tomllib, cv2, geopandas, jinja2, onnxruntime, pyogrio, rasterio, scipy, tqdm"
TRAINING_IMPORTS = ", skl2onnx, timm"
# Pip doesn't tell how far it is, so each line that it prints moves the bar this share of the way to the end.
SHARE_PER_LINE = 0.025


class SetupAlgorithm(Algorithm):
    def __init__(self) -> None:
        super().__init__("setup", PAGE)

    def createInstance(self) -> SetupAlgorithm:
        return SetupAlgorithm()

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        self.addParameter(QgsProcessingParameterBoolean("TRAINING", tr("Add what training needs (PyTorch)"), False))
        existing = QgsProcessingParameterFile(
            "ENVIRONMENT", tr("Use an existing environment"), Qgis.ProcessingFileParameterBehavior.Folder, optional=True
        )
        existing.setHelp(tr("The folder of a virtual or conda environment with Python 3.11 or newer, or its Python."))
        existing.setFlags(existing.flags() | Qgis.ProcessingParameterFlag.Advanced)
        self.addParameter(existing)
        self.addOutput(QgsProcessingOutputFile("PYTHON", tr("The environment's Python")))

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        installer = Installer(feedback, self.parameterAsBoolean(parameters, "TRAINING", context))
        if existing := self.parameterAsFile(parameters, "ENVIRONMENT", context):
            path = Path(existing).expanduser().absolute()
            python = path if path.is_file() else python_in(path)
            problem = installer.check(python) if python else tr("There is no Python in it")
            if problem:
                message = tr("{} can't be used. {}. It needs Python 3.11 or newer with the packages of pv-gis.")
                raise self.refusal(message.format(path, problem))
        else:
            python = installer.install()
        remember(python)
        feedback.setProgress(100)
        feedback.pushInfo(tr("PV Inspection is ready. To try it, run Create a sample plant, then Inspect a plant."))
        return {"PYTHON": str(python)}


class Installer:
    """The steps of one set-up."""

    def __init__(self, feedback: QgsProcessingFeedback, training: bool) -> None:
        self.feedback, self.training = feedback, training
        self.folder = private_folder() / "environment"

    def install(self) -> Path:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = QLockFile(str(self.folder.with_suffix(".lock")))
        # A lock is then stale only once its process is gone, however long pip takes.
        lock.setStaleLockTime(0)
        if not lock.tryLock(0):
            message = tr("Another set-up is running, or {} is read-only. Wait for it, then run this one again.")
            raise QgsProcessingException(message.format(self.folder.parent))
        try:
            python, requirements = self._finished_before() or self._from_qgis() or self._from_conda_forge()
            self.feedback.setProgressText(tr("Downloading and installing packages"))
            self._must(self._run(python, [*PIP_INSTALL, *requirements], core_variables()))
            if problem := self.check(python):
                # So that the next set-up starts from nothing.
                remember(None)
                raise QgsProcessingException(tr("The packages don't load. {}. Run Set up again.").format(problem))
            return python
        finally:
            lock.unlock()

    def check(self, python: Path) -> str:
        """Why the core can't run in this Python, or nothing if it can."""
        self.feedback.setProgressText(tr("Checking that the packages load"))
        return self._run(python, ["-c", CORE_IMPORTS + TRAINING_IMPORTS * self.training], core_variables()).problem

    def _finished_before(self) -> tuple[Path, list[str]] | None:
        """An environment that was left half made is never built upon."""
        return self._usable() if core_python() == python_in(self.folder) else None

    def _from_qgis(self) -> tuple[Path, list[str]] | None:
        self.feedback.setProgressText(tr("Making a private Python environment"))
        self._clear()
        failed = self._run(self._qgis_python(), ["-m", "venv", str(self.folder)], dict(os.environ)).problem
        return None if failed else self._usable()

    def _from_conda_forge(self) -> tuple[Path, list[str]]:
        """QGIS's Python can be too old (3.9 on macOS), or unable to run away from QGIS's libraries (on Windows)."""
        self.feedback.setProgressText(tr("Downloading a Python, because that of QGIS won't do"))
        self._clear()
        host, tools = self._qgis_python(), str(self.folder.with_name("tools"))
        if self._run(host, ["-m", "pip", "--version"], dict(os.environ)).problem:
            message = tr(
                "QGIS's Python has neither venv nor pip. Install python3-venv and python3-pip, then run this again."
            )
            raise QgsProcessingException(message)
        self._must(self._run(host, [*PIP_INSTALL, "--upgrade", "--target", tools, "py-rattler"], dict(os.environ)))
        command = [str(FOLDER / "conda_forge.py"), "python=3.12 pip", str(self.folder)]
        self._must(self._run(host, command, {**os.environ, "PYTHONPATH": tools}))
        shutil.rmtree(tools, ignore_errors=True)
        if usable := self._usable():
            return usable
        raise QgsProcessingException(tr("The Python in {} doesn't start. Run Set up again.").format(self.folder))

    def _usable(self) -> tuple[Path, list[str]] | None:
        """The private environment's Python and the core's requirements, if that Python is fit for the core."""
        python = python_in(self.folder)
        if python is None:
            return None
        requirements: list[str] = []
        command = [str(FOLDER / "requirements.py"), str(FOLDER / "core" / "pyproject.toml"), *["train"] * self.training]
        ending = run_child(python, command, core_variables(), self.feedback, requirements.append)
        return None if ending.problem else (python, requirements)

    def _clear(self) -> None:
        if core_python() == python_in(self.folder):
            remember(None)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _qgis_python(self) -> Path:
        if python := qgis_python():
            return python
        raise QgsProcessingException(tr("QGIS's Python was not found. Name an existing environment under Advanced."))

    def _run(self, python: Path, arguments: Sequence[str], variables: dict[str, str]) -> Ending:
        return run_child(python, arguments, {**variables, **CHILD_VARIABLES}, self.feedback, self._show)

    def _show(self, line: str) -> None:
        self.feedback.pushConsoleInfo(line)
        self.feedback.setProgress(self.feedback.progress() + SHARE_PER_LINE * (90 - self.feedback.progress()))

    def _must(self, ending: Ending) -> None:
        if ending.problem:
            self.feedback.pushConsoleInfo(ending.errors)
            message = tr("Set-up failed. {}. Check the internet connection and the free disk space, then run it again.")
            raise QgsProcessingException(message.format(ending.problem))
