"""What QGIS loads: the Processing provider, and in the desktop a menu and a button that lead to it."""

from __future__ import annotations

from typing import Any

from qgis import processing
from qgis.core import Qgis, QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QPushButton

from .algorithms import JobAlgorithm
from .base import ICON, TITLE, tr
from .catalogue import CATALOGUE
from .core.pv_gis import __version__
from .environment import core_python
from .review import close_review, review_findings
from .setup import SetupAlgorithm


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "pv_gis"

    def name(self) -> str:
        return TITLE

    def versionInfo(self) -> str:
        return __version__

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(SetupAlgorithm())
        for job in CATALOGUE:
            self.addAlgorithm(JobAlgorithm(job))


class Plugin:
    """`qgis_process` has no `iface`, and calls only `initProcessing`."""

    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.menu: Any = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        self.menu = self.iface.pluginMenu().addMenu(QIcon(ICON), TITLE)
        self.iface.addToolBarIcon(self.add_dialog("inspect"))
        self.menu.addAction(tr("Review findings")).triggered.connect(lambda: review_findings(self.iface))
        self.add_dialog("report")
        self.menu.addSeparator()
        self.add_dialog("simulate")
        setup = self.add_dialog("setup")
        if core_python() is None:
            self.offer(setup)

    def add_dialog(self, name: str) -> Any:
        """Adds the menu item that opens an algorithm's dialog."""
        algorithm = QgsApplication.processingRegistry().algorithmById(f"pv_gis:{name}")
        action = self.menu.addAction(QIcon(ICON), f"{algorithm.displayName()}…")
        action.triggered.connect(lambda: processing.execAlgorithmDialog(f"pv_gis:{name}"))
        return action

    def offer(self, setup: Any) -> None:
        bar = self.iface.messageBar()
        message = bar.createMessage(TITLE, tr("One step is left: download the packages that it runs on."))
        button = QPushButton(tr("Set up…"))
        button.clicked.connect(lambda: bar.popWidget(message))
        button.clicked.connect(setup.trigger)
        message.layout().addWidget(button)
        bar.pushWidget(message, Qgis.MessageLevel.Info, 0)

    def unload(self) -> None:
        if self.menu is not None:
            close_review()
            self.iface.removeToolBarIcon(self.menu.actions()[0])
            self.iface.pluginMenu().removeAction(self.menu.menuAction())
            self.menu.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self.provider)
