"""A panel for stepping through a plant's findings, with one click per verdict.

It shows the form that is stored in the GeoPackage, and makes ordinary edits, which QGIS can undo.
"""

from __future__ import annotations

from typing import Any

from qgis.core import QgsFeature, QgsProject, QgsVectorLayer
from qgis.gui import QgsAttributeForm
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDockWidget, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from .base import TITLE, tr
from .layers import layer_file, name_in_file

# Shows a module among the neighbours that it was compared with.
SCALE = 120
# QGIS keeps only a widget's C++ half. Without this reference, Python would collect the half that answers the buttons.
_open: list[ReviewPanel] = []


def close_review() -> None:
    while _open:
        panel = _open.pop()
        if not sip.isdeleted(panel):
            panel.close()


def review_findings(iface: Any) -> None:
    """Opens the findings of the selected plant, or else the topmost ones."""
    found = [layer for layer in QgsProject.instance().layerTreeRoot().layerOrder() if name_in_file(layer) == "findings"]
    if not found:
        iface.messageBar().pushInfo(TITLE, tr("The project has no findings. Inspect a plant, or open its GeoPackage."))
        return
    selected = iface.activeLayer() and layer_file(iface.activeLayer())
    findings = next((layer for layer in found if layer_file(layer) == selected), found[0])
    close_review()
    iface.setActiveLayer(findings)
    findings.startEditing()
    panel = ReviewPanel(iface, findings)
    _open.append(panel)
    iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, panel)
    iface.mapCanvas().zoomScale(SCALE)
    panel.step(0)


def _value(row: QgsFeature, name: str) -> Any:
    """None for what is empty, and for a column that a file of format 1 lacks."""
    return (row[name] or None) if name in row.fields().names() else None


def _is_done(row: QgsFeature) -> bool:
    is_closed = _value(row, "history") == "resolved" or _value(row, "part_of")
    return bool(is_closed or (_value(row, "verdict") and not _value(row, "needs_review")))


def _gravest_first(row: QgsFeature) -> tuple[bool, float, float, int]:
    """Those that are done come first, to be stepped back to. One without a grade is not yet known to be harmless."""
    return not _is_done(row), -(_value(row, "coa") or 1.5), -(_value(row, "loss_modules") or 0), row.id()


class ReviewPanel(QDockWidget):
    def __init__(self, iface: Any, findings: QgsVectorLayer) -> None:
        super().__init__(tr("Review findings"), iface.mainWindow())
        self.iface, self.findings = iface, findings
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        # Fixed now, since a verdict changes the grade. Each flight adds its rows at the end of the file.
        rows = sorted(findings.getFeatures(), key=_gravest_first)
        self.ranks = {row.id(): rank for rank, row in enumerate(rows)}
        # A review that was broken off goes on where it stopped.
        self.position = next((rank for rank, row in enumerate(rows) if not _is_done(row)), 0)

        self.count, self.form = QLabel(), QgsAttributeForm(findings)
        self.form.hideButtonBox()
        self.form.widgetValueChanged.connect(lambda name, value, by_user: by_user and self.form.save())
        self.save = QPushButton(tr("Save"), clicked=self.commit)
        steps, verdicts = QHBoxLayout(), QHBoxLayout()
        steps.addWidget(QPushButton(tr("Previous"), clicked=lambda: self.step(-1)))
        steps.addWidget(self.count, 1, Qt.AlignmentFlag.AlignCenter)
        steps.addWidget(QPushButton(tr("Next"), clicked=lambda: self.step(1)))
        verdicts.addWidget(QPushButton(tr("Confirm"), clicked=lambda: self.decide("confirmed")))
        verdicts.addWidget(QPushButton(tr("Reject"), clicked=lambda: self.decide("rejected")))
        verdicts.addWidget(QPushButton(tr("Unsure"), clicked=lambda: self.decide("unsure")))
        verdicts.addWidget(self.save)
        self.setWidget(QWidget())
        column = QVBoxLayout(self.widget())
        column.addLayout(steps)
        column.addWidget(self.form, 1)
        column.addLayout(verdicts)

        findings.willBeDeleted.connect(self.close)
        # A new inspection, a save or a rollback can give the rows other ids, so the one on show is read again.
        for signal in (findings.dataChanged, findings.afterCommitChanges, findings.afterRollBack):
            signal.connect(self.load)
        findings.layerModified.connect(self.offer_save)

    def ids(self) -> list[int]:
        """In the order of importance, and then those that were added since the panel opened."""
        return sorted(self.findings.allFeatureIds(), key=lambda fid: (self.ranks.get(fid, len(self.ranks)), fid))

    def offer_save(self) -> None:
        self.save.setEnabled(self.findings.isModified())

    def load(self) -> None:
        ids = self.ids()
        self.position = max(min(self.position, len(ids) - 1), 0)
        self.count.setText(tr("{} of {}").format(self.position + 1, len(ids)) if ids else tr("No findings"))
        self.widget().setEnabled(bool(ids))
        self.offer_save()
        if ids:
            self.form.setFeature(self.findings.getFeature(ids[self.position]))

    def step(self, by: int) -> None:
        self.position += by
        self.load()
        if self.form.feature().hasGeometry():
            canvas, ids = self.iface.mapCanvas(), [self.form.feature().id()]
            canvas.panToFeatureIds(self.findings, ids)
            canvas.flashFeatureIds(self.findings, ids, flashes=1)

    def decide(self, verdict: str) -> None:
        self.findings.startEditing()
        self.findings.beginEditCommand(tr("Verdict"))
        row, fields = self.form.feature(), self.findings.fields()
        self.findings.changeAttributeValue(row.id(), fields.indexOf("verdict"), verdict)
        if _value(row, "needs_review"):  # The same verdict again is a new decision too.
            self.findings.changeAttributeValue(row.id(), fields.indexOf("needs_review"), False)
        self.findings.endEditCommand()
        self.findings.triggerRepaint()
        self.step(1)

    def commit(self) -> None:
        if not self.findings.commitChanges(stopEditing=False):
            self.iface.messageBar().pushCritical(tr("Not saved"), " ".join(self.findings.commitErrors()))
