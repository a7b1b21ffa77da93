"""The QGIS plugin. It imports only `qgis` and the standard library of Python 3.9; the core runs as a child process.

Once installed, this folder is `pv_inspection`, and also holds metadata.txt and the core, in core/.
"""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)
