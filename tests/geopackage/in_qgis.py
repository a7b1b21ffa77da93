"""A session in real QGIS with no plugin: `python in_qgis.py FILE RASTER`. Prints what a user would have seen."""

import json
import os
import subprocess
import sys

from qgis.core import (
    QgsApplication,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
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


def run_again(path, raster):
    subprocess.run([sys.executable, "-m", "pv_gis", "inspect", raster, "-o", path], check=True, capture_output=True)


def choose(form, field, text):
    form.findChild(QComboBox, field).setCurrentText(text)


def main(path, raster):
    application = QgsApplication([], True)
    application.initQgis()
    QgsGui.editorWidgetRegistry().initEditors()
    findings, panels, tables = (QgsVectorLayer(f"{path}|layername={name}") for name in ("findings", "panels", "tables"))
    QgsProject.instance().addMapLayers([findings, panels, tables])
    runs = QgsVectorLayer(f"{path}|layername=runs")
    fids = {row["finding_id"][:6]: row.id() for row in findings.getFeatures()}
    spot = findings.getFeature(fids["F-T001"]).geometry().centroid().asPoint()
    seen = {
        "alias": panels.attributeDisplayName(panels.fields().indexOf("t_max_c")),
        "plant": look([findings, panels, tables], *spot, 10_000),
        "table": look([panels, tables], *spot, 300),
        "module": look([findings, tables], *spot, 100),
        "close": look([panels], spot.x(), spot.y() + 0.6, 50),
    }
    run_again(path, raster)
    runs.reload()
    seen["runs"] = len(list(runs.getFeatures()))

    findings.reload()
    findings.startEditing()
    form = QgsAttributeForm(findings, findings.getFeature(fids["F-T001"]))
    seen["card"] = [label.text() for label in form.findChildren(QLabel) if "<img" in label.text()]
    choose(form, "verdict", "Rejected")
    form.save()
    form = QgsAttributeForm(findings, findings.getFeature(fids["F-T004"]))
    choose(form, "class", "Warm module")
    seen["loss in the form"] = form.currentFormFeature()["loss_kw"]
    choose(form, "class", "Glass breakage")
    seen["grades in the form"] = [form.currentFormFeature()[name] for name in ("coa", "action")]
    form.save()
    module = next(panels.getFeatures("panel_id = 'T003-1-07'")).geometry()
    drawn = QgsVectorLayerUtils.createFeature(findings, module, {findings.fields().indexOf("class"): "warm_module"})
    findings.addFeature(drawn)
    pair = module.combine(next(panels.getFeatures("panel_id = 'T003-1-08'")).geometry()).convexHull()
    seen["drawn addresses"] = [
        [row[name] or None for name in ("panel_id", "table_id")]
        for row in (drawn, QgsVectorLayerUtils.createFeature(findings, pair))
    ]
    run_again(path, raster)
    seen["saved"] = findings.commitChanges()
    seen["saved grades"] = findings.getFeature(fids["F-T004"])["coa"]
    panels.setOpacity(0.25)
    panels.saveStyleToDatabase("Mine", "", True, "")
    run_again(path, raster)
    seen["opacity"] = QgsVectorLayer(f"{path}|layername=panels").opacity()
    print(json.dumps(seen), flush=True)
    os._exit(0)  # as if QGIS had crashed


if __name__ == "__main__":
    main(*sys.argv[1:])
