"""What a user does inside QGIS. `python scenarios.py NAME ARGUMENT...` prints what came of it, as JSON."""

import json
import os
import re
import sys
from enum import Enum
from pathlib import Path
from unittest.mock import Mock

import qgis.utils
from qgis.core import (
    QgsApplication,
    QgsFeatureRequest,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterRasterLayer,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source
from qgis.gui import QgsGui, QgsMapCanvas
from qgis.PyQt.QtCore import QEvent, QEventLoop, QTimer
from qgis.PyQt.QtWidgets import QMainWindow, QPushButton


def algorithm(name):
    return QgsApplication.processingRegistry().algorithmById(name)


def failure(name, parameters, feedback=None):
    try:
        processing.run(name, parameters, feedback=feedback)
    except QgsProcessingException as error:
        return str(error)
    return None


def layer_tree():
    groups = QgsProject.instance().layerTreeRoot().findGroups()
    return {group.name(): [node.name() for node in group.findLayers()] for group in groups}


def toolbox():
    def describe(item):
        shown = [p for p in item.parameterDefinitions() if not p.flags() & p.Flag.FlagHidden]
        return {
            "parameters": [parameter.name() for parameter in item.parameterDefinitions()],
            "basic": [parameter.name() for parameter in shown if not parameter.flags() & parameter.Flag.FlagAdvanced],
            "help": item.shortHelpString(),
            "icon": not item.icon().pixmap(16).isNull(),
        }

    return {item.name(): describe(item) for item in algorithm("pv_gis:setup").provider().algorithms()}


def detect_in_selection_and_memory(survey):
    raster, truth = QgsRasterLayer(f"{survey}/thermal.tif", "flight"), QgsVectorLayer(f"{survey}/truth.gpkg", "drawing")
    memory = truth.materialize(QgsFeatureRequest().setLimit(7))
    memory.setName("scratch")
    QgsProject.instance().addMapLayers([raster, truth, memory])
    truth.selectByIds(list(range(1, 13)))
    inputs = {
        "selection": {"THERMAL": raster.id(), "PANELS": QgsProcessingFeatureSourceDefinition(truth.id(), True)},
        "memory": {"THERMAL": raster, "PANELS": memory},
        "name": {"THERMAL": "flight", "PANELS": "drawing"},
    }
    return {
        way: processing.run("pv_gis:detect", {**given, "OUTPUT": "TEMPORARY_OUTPUT"})["MODULES"]
        for way, given in inputs.items()
    }


def review(survey):
    """Inspect, reject a finding, ask for the report before and after saving, and inspect again."""
    parameters = {"THERMAL": f"{survey}/thermal.tif", "OUTPUT": str(Path("plant.gpkg").absolute())}
    processing.runAndLoadResults("pv_gis:inspect", dict(parameters))
    seen = {"first_tree": layer_tree()}
    findings, panels = (QgsProject.instance().mapLayersByName(name)[0] for name in ("findings", "panels"))
    seen["renderer"] = panels.renderer().type()
    first = next(findings.getFeatures())
    seen["rejected"], seen["findings"] = first["finding_id"], findings.featureCount()
    findings.startEditing()
    findings.changeAttributeValue(first.id(), findings.fields().indexOf("verdict"), "rejected")
    report = {"PLANT": findings, "OUTPUT": "findings.csv"}
    seen["unsaved"] = failure("pv_gis:report", report)
    findings.commitChanges()
    processing.run("pv_gis:report", report)
    processing.runAndLoadResults("pv_gis:inspect", {**parameters, "MODULE_WATTS": 400})
    seen["second_tree"] = layer_tree()
    seen["verdicts"] = {row["finding_id"]: row["verdict"] or None for row in findings.getFeatures()}
    seen["losses"] = sum(bool(row["loss_kw"]) for row in findings.getFeatures())
    return seen


def review_panel(survey):
    """Confirm, reject, go back and add a note, save, then open the panel again and close the project."""
    from pv_inspection.review import ReviewPanel, review_findings

    parameters = {"THERMAL": f"{survey}/thermal.tif", "OUTPUT": str(Path("plant.gpkg").absolute())}
    processing.runAndLoadResults("pv_gis:inspect", parameters)
    QgsGui.editorWidgetRegistry().initEditors()
    window, canvas = QMainWindow(), QgsMapCanvas()
    iface = Mock(
        **{"mainWindow.return_value": window, "mapCanvas.return_value": canvas, "activeLayer.return_value": None}
    )

    def click(*labels):
        for label in labels:
            next(button for button in window.findChildren(QPushButton) if button.text() == label).click()

    def panels():
        QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return [panel.count.text() for panel in window.findChildren(ReviewPanel)]

    review_findings(iface)
    click("Confirm", "Reject", "Previous")
    window.findChild(ReviewPanel).form.changeAttribute("note", "a cloud")
    click("Save")
    review_findings(iface)
    reopened = panels()
    QgsProject.instance().clear()
    return {"reopened": reopened, "left": panels()}


def save_model(path):
    """Inspect, then the centroids of the findings."""
    model = QgsProcessingModelAlgorithm("pins", "tests")
    model.addModelParameter(QgsProcessingParameterRasterLayer("flight"), QgsProcessingModelParameter("flight"))
    inspect, centroids = (QgsProcessingModelChildAlgorithm(name) for name in ("pv_gis:inspect", "native:centroids"))
    inspect.addParameterSources("THERMAL", [Source.fromModelParameter("flight")])
    centroids.addParameterSources("INPUT", [Source.fromChildOutput(model.addChildAlgorithm(inspect), "FINDINGS_LAYER")])
    centroids.setChildId("centroids")
    pins = QgsProcessingModelOutput("pins", "pins")
    pins.setChildId("centroids")
    pins.setChildOutputName("OUTPUT")
    centroids.setModelOutputs({"pins": pins})
    model.addChildAlgorithm(centroids)
    model.updateDestinationParameters()
    model.toFile(path)
    return model.destinationParameterDefinitions()[0].name()


def children():
    import psutil

    return psutil.Process().children(recursive=True)


def interrupt(how):
    """Start a job that takes minutes, as the dialog does. From the event loop, cancel it or kill its process."""
    feedback, context, loop, seen = QgsProcessingFeedback(), QgsProcessingContext(), QEventLoop(), {}
    task = QgsProcessingAlgRunnerTask(
        algorithm("pv_gis:simulate"), {"OUTPUT": "big", "MODULES": 20_000}, context, feedback
    )

    def act():
        if feedback.progress() > 0 and "running" not in seen:
            seen["running"] = len(children())
            feedback.cancel() if how == "cancel" else children()[0].kill()

    task.executed.connect(lambda succeeded: (seen.update(succeeded=succeeded), loop.quit()))
    timer = QTimer(interval=20, timeout=act)
    timer.start()
    QgsApplication.taskManager().addTask(task)
    loop.exec()
    return {**seen, "left": len(children()), "log": feedback.textLog()}


def cancel_setup():
    """Cancel once pip has begun."""

    class Impatient(QgsProcessingFeedback):
        def pushConsoleInfo(self, line):
            self.cancel()

    return failure("pv_gis:setup", {}, Impatient())


def unscoped_enums():
    """Names such as `QProcess.NotRunning`, which Qt 6 knows only as `QProcess.ProcessState.NotRunning`."""
    found = []
    for module in [module for name, module in sys.modules.items() if name.startswith("pv_inspection.")]:
        source = Path(module.__file__).read_text(encoding="utf-8") if getattr(module, "__file__", None) else ""
        for owner, member in re.findall(r"\b(Q\w+)\.(\w+)", source):
            value = getattr(vars(module).get(owner), member, None)
            if isinstance(value, (int, Enum)):
                found.append(f"{owner}.{member}")
    return found


def find_python(*folders):
    from pv_inspection.environment import python_in

    return [str(python_in(Path(folder))) for folder in folders]


if __name__ == "__main__":
    profile = Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "profiles", "default")
    QgsApplication.setOrganizationName("QGIS")
    QgsApplication.setApplicationName("QGIS3")
    application = QgsApplication([], True, str(profile))
    application.initQgis()
    import processing

    processing.Processing.initialize()
    sys.path.insert(0, str(profile / "python" / "plugins"))
    qgis.utils.loadPlugin("pv_inspection")
    qgis.utils.startProcessingPlugin("pv_inspection")
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
    # Python and Qt free their objects in no fixed order, which can crash a script at its end.
    os._exit(0)
