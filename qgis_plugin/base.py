"""What every algorithm of the provider has in common."""

from __future__ import annotations

import os
from html import escape
from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsApplication, QgsProcessingAlgorithm, QgsProcessingException
from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

TITLE = "PV Inspection"
# Not resolved: in a checkout the installed folder is made of links.
FOLDER = Path(__file__).parent
ICON = str(FOLDER / "icon.svg")
EXIT_BAD_INPUT = 2


def tr(text: str) -> str:
    return QCoreApplication.translate("PvInspection", text)


def in_qgis_process() -> bool:
    return QgsApplication.platform() == "qgis_process"


class BadInput(Exception):
    """A problem that the user can mend. Its message says how."""


class Page(NamedTuple):
    """How an algorithm is shown in the Toolbox. `help` holds paragraphs."""

    title: str
    group: str
    help: tuple[str, ...]


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, name: str, page: Page) -> None:
        super().__init__()
        self._name, self.page = name, page

    def name(self) -> str:
        return self._name

    def displayName(self) -> str:
        return tr(self.page.title)

    def group(self) -> str:
        return tr(self.page.group)

    def groupId(self) -> str:
        return self.page.group.lower().replace(" ", "")

    def shortHelpString(self) -> str:
        return "\n".join(escape(tr(paragraph), quote=False) for paragraph in self.page.help)

    def tags(self) -> list[str]:
        return tr("solar,photovoltaic,pv,thermal,module,panel,drone").split(",")

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def refusal(self, message: str) -> QgsProcessingException:
        """The exception to raise for bad input.

        qgis_process exits 1 after any failure and has no way to be told otherwise, so a script could not tell a
        bad file from a crash. Where this algorithm is the one that it was asked to run, its failure ends the
        program: the status is replaced at the very end, once QGIS has printed the message and shut down.
        """
        arguments = QCoreApplication.arguments()
        if in_qgis_process() and self.id() in arguments:
            QCoreApplication.instance().aboutToQuit.connect(lambda: os._exit(EXIT_BAD_INPUT))
            # Its log would print the message twice more. With JSON output, the log is all that is printed.
            QgsApplication.messageLog().blockSignals(not {"--json", "-"} & set(arguments))
        return QgsProcessingException(message)
