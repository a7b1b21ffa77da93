"""Another Python as a child process, which can be watched and cancelled."""

from __future__ import annotations

import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication, QProcess, QProcessEnvironment

from .base import FOLDER, in_qgis_process, tr

# These point at QGIS's own libraries and data. With them, another Python fails to start or silently loses the CRS.
QGIS_VARIABLES = ("PYTHON", "GDAL_", "PROJ_", "GEOTIFF", "QT_", "LD_LIBRARY_PATH", "DYLD_")
POLL_MS = 100
# How long a cancelled child has to remove its scratch files.
GRACE_MS = 500
KEPT_ERROR_LINES = 40


class Ending(NamedTuple):
    """`problem` is empty if the child succeeded. `errors` is the end of its standard error."""

    problem: str
    errors: str


def core_variables() -> dict[str, str]:
    """The environment for a Python that is not QGIS's. It finds the core that came with this plugin."""
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(QGIS_VARIABLES)}
    # PYTHONSAFEPATH keeps a numpy.py or pv_gis/ in the user's current folder from being imported.
    return {
        **kept,
        "PYTHONPATH": str(FOLDER / "core"),
        "PYTHONSAFEPATH": "1",
        "PYTHONNOUSERSITE": "1",
        "PYTHONUTF8": "1",
    }


def run_child(
    python: Path,
    arguments: Sequence[str],
    variables: dict[str, str],
    feedback: QgsProcessingFeedback,
    on_line: Callable[[str], None],
) -> Ending:
    """Runs to the end, passing each line of standard output to `on_line`. Raises if the user cancels."""
    environment = QProcessEnvironment()
    for name, value in variables.items():
        environment.insert(name, value)
    process = QProcess()
    process.setProcessEnvironment(environment)
    process.setStandardInputFile(QProcess.nullDevice())
    process.start(str(python), list(arguments))
    if not process.waitForStarted():
        return Ending(tr("{} could not be started: {}").format(python, process.errorString()), "")

    errors: deque[str] = deque(maxlen=KEPT_ERROR_LINES)
    try:
        running = True
        while running:
            if in_qgis_process():
                # It learns of Ctrl+C through the event loop, which this call keeps from running.
                QCoreApplication.processEvents()
            if feedback.isCanceled():
                raise QgsProcessingException(tr("Cancelled."))
            process.waitForFinished(POLL_MS)
            running = process.state() != QProcess.ProcessState.NotRunning
            while process.canReadLine():
                on_line(bytes(process.readLine()).decode(errors="replace").rstrip())
            errors.extend(bytes(process.readAllStandardError()).decode(errors="replace").splitlines(keepends=True))
    finally:
        _stop(process)
    return Ending(_problem(process, errors), "".join(errors))


def _stop(process: QProcess) -> None:
    if process.state() != QProcess.ProcessState.NotRunning and os.name == "posix":
        os.kill(process.processId(), signal.SIGINT)
        process.waitForFinished(GRACE_MS)
    process.kill()
    process.waitForFinished()


def _problem(process: QProcess, errors: Sequence[str]) -> str:
    if process.exitStatus() == QProcess.ExitStatus.CrashExit:
        return tr("It crashed, or the system ended it for want of memory")
    if process.exitCode() == 0:
        return ""
    # The last line of a traceback names the exception.
    lines = "".join(errors).strip().splitlines()
    return lines[-1].rstrip(".") if lines else tr("It ended with status {}").format(process.exitCode())
