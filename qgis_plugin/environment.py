"""Where Pythons are: the one inside QGIS, and the one that the core runs in."""

from __future__ import annotations

import sys
from pathlib import Path

from qgis.core import QgsApplication, QgsSettings
from qgis.PyQt.QtCore import QCoreApplication

SETTING = "pv_inspection/python"


def core_python() -> Path | None:
    """The Python that set-up last found to work, if it is still there."""
    saved = QgsSettings().value(SETTING, "")
    return Path(saved) if saved and Path(saved).is_file() else None


def remember(python: Path | None) -> None:
    settings = QgsSettings()
    settings.setValue(SETTING, str(python or ""))
    settings.sync()


def private_folder() -> Path:
    """In the profile, but outside the plugin's folder, which an upgrade replaces."""
    return Path(QgsApplication.qgisSettingsDirPath(), "pv_inspection")


def python_in(*folders: Path) -> Path | None:
    """The first interpreter in these installations, virtual environments or conda environments."""
    # The exact version comes first, because /usr/bin/python3 needn't be the one that QGIS embeds.
    exact = f"python{sys.version_info.major}.{sys.version_info.minor}"
    names = ("python.exe", "Scripts/python.exe", f"bin/{exact}", "bin/python3", "bin/python", "python", exact)
    return next((folder / name for folder in folders for name in names if (folder / name).is_file()), None)


def qgis_python() -> Path | None:
    """On Windows and macOS, `sys.executable` is QGIS itself.

    OSGeo4W keeps Python in apps/Python3xx, its prefix. The macOS bundles keep it beside the program, or in bin/ there.
    """
    return python_in(Path(sys.base_prefix), Path(QCoreApplication.applicationDirPath()))
