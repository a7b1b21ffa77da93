"""One click from a result to stepping through its findings, in QGIS's own attribute form."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProject
from qgis.PyQt.QtWidgets import QToolButton

from .base import TITLE, tr
from .layers import layer_file, name_in_file

# The attribute table's buttons for the form view and for following with the map. It has no methods for them.
BUTTONS = ("mAttributeViewButton", "mAutoPanButton")
# Shows a module among the neighbours that it was compared with.
SCALE = 120


def review_findings(iface: Any) -> None:
    """Opens the findings of the selected plant, or else the topmost ones, for editing."""
    found = [layer for layer in QgsProject.instance().layerTreeRoot().layerOrder() if name_in_file(layer) == "findings"]
    if not found:
        iface.messageBar().pushInfo(TITLE, tr("The project has no findings. Inspect a plant, or open its GeoPackage."))
        return
    selected = iface.activeLayer() and layer_file(iface.activeLayer())
    findings = next((layer for layer in found if layer_file(layer) == selected), found[0])
    iface.setActiveLayer(findings)
    findings.startEditing()
    table = iface.showAttributeTable(findings)
    for name in BUTTONS:
        for button in table.findChildren(QToolButton, name):
            if not button.isChecked():
                button.click()
    iface.mapCanvas().zoomScale(SCALE)
