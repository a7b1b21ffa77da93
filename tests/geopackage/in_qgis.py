"""A session in real QGIS with no plugin: `python in_qgis.py FILE`. Prints what a user would have seen."""

import json
import os
import subprocess
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.gui import QgsAttributeForm, QgsGui
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QComboBox, QLabel

SIZE_PX = 400


def look(layers, x, y, scale):
    """The colour at a point of the map, and the labels around it."""
    settings, half_m = QgsMapSettings(), scale * SIZE_PX / 96 * 0.0254 / 2
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[0].crs())
    settings.setBackgroundColor(QColor("black"))
    settings.setOutputSize(QSize(SIZE_PX, SIZE_PX))
    settings.setOutputDpi(96)
    settings.setExtent(QgsRectangle(x - half_m, y - half_m, x + half_m, y + half_m))
    settings.setExpressionContext(QgsExpressionContext([QgsExpressionContextUtils.mapSettingsScope(settings)]))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    labels = job.takeLabelingResults()
    colour = job.renderedImage().pixelColor(SIZE_PX // 2, SIZE_PX // 2)
    return {"colour": colour.getRgb()[:3], "labels": [label.labelText for label in labels.allLabels()]}


def run_again(path, modules):
    imports = "from pathlib import Path; from pv_gis.geopackage.access import write_result; from registers import again"
    code = f"{imports}; write_result(again(modules={modules}), Path({path!r}))"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def main(path):
    application = QgsApplication([], True)
    application.initQgis()
    QgsGui.editorWidgetRegistry().initEditors()
    findings, panels, tables = (QgsVectorLayer(f"{path}|layername={name}") for name in ("findings", "panels", "tables"))
    spot = findings.getFeature(1).geometry().centroid().asPoint()
    seen = {
        "alias": panels.attributeDisplayName(panels.fields().indexOf("t_max_c")),
        "plant": look([findings, panels, tables], *spot, 10_000),
        "table": look([panels, tables], *spot, 300),
        "module": look([findings, tables], *spot, 100),
        "close": look([panels], spot.x(), spot.y() + 0.6, 50),
    }
    run_again(path, 60)
    panels.reload()
    seen["modules after a run"] = len(list(panels.getFeatures()))

    findings.startEditing()
    form = QgsAttributeForm(findings, findings.getFeature(1))
    seen["card"] = [label.text() for label in form.findChildren(QLabel) if "<img" in label.text()]
    verdict = next(box for box in form.findChildren(QComboBox) if box.findText("Rejected") >= 0)
    verdict.setCurrentText("Rejected")
    form.save()
    shape = QgsGeometry.fromRect(QgsRectangle(500_000, 5_000_000, 500_001, 5_000_002))
    findings.addFeature(QgsVectorLayerUtils.createFeature(findings, shape))
    run_again(path, 80)
    seen["saved"] = findings.commitChanges()
    panels.reload()
    seen["modules after a run while editing"] = len(list(panels.getFeatures()))
    panels.setOpacity(0.25)
    panels.saveStyleToDatabase("Mine", "", True, "")
    run_again(path, 100)
    seen["opacity"] = QgsVectorLayer(f"{path}|layername=panels").opacity()
    print(json.dumps(seen), flush=True)
    os._exit(0)  # as if QGIS had crashed


if __name__ == "__main__":
    main(sys.argv[1])
