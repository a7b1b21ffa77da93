"""A job of the core as a Processing algorithm."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from .base import Algorithm, BadInput, tr
from .catalogue import CATALOGUE, COUNTS, SAMPLE_RASTERS, in_toolbox_words
from .child import core_variables, run_child
from .core.pv_gis.options import flag
from .environment import core_python
from .layers import check_saved, load_as_group, refresh
from .parameters import GEOPACKAGE, Field, definition, job_fields, words


class Listener:
    """Shows the core's progress events as they come, and keeps its last word: a summary or an error."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        self.stage = ""
        self.last: dict[str, Any] = {}

    def __call__(self, line: str) -> None:
        if not line.startswith('{"event": '):
            self.feedback.pushConsoleInfo(line)
            return
        event = json.loads(line)
        if event["event"] != "progress":
            self.last = event
            return
        if event["stage"] != self.stage:
            self.stage = event["stage"]
            self.feedback.setProgressText(self.stage)
        self.feedback.setProgress(100 * event["done"])


class JobAlgorithm(Algorithm):
    def __init__(self, job: str) -> None:
        super().__init__(job.replace(" ", "_"), CATALOGUE[job].page)
        self.job, self.entry, self.fields = job, CATALOGUE[job], job_fields(job)
        self.results: dict[str, Any] = {}
        self.open_in: QgsProject | None = None

    def createInstance(self) -> JobAlgorithm:
        return JobAlgorithm(self.job)

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for field in self.fields:
            self.addParameter(definition(field))
        for name in self.entry.layers:
            self.addOutput(QgsProcessingOutputVectorLayer(f"{name.upper()}_LAYER", tr("Layer of {}").format(name)))
        if self.job == "simulate":
            for name, label in SAMPLE_RASTERS.items():
                self.addOutput(QgsProcessingOutputRasterLayer(name.upper(), tr(label)))
        for name in self.entry.counts:
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr(COUNTS[name])))

    def checkParameterValues(self, parameters: dict[str, Any], context: QgsProcessingContext) -> tuple[bool, str]:
        # The core checks every value, and names cause and remedy where QGIS says "Incorrect parameter value".
        return True, ""

    def validateInputCrs(self, parameters: dict[str, Any], context: QgsProcessingContext) -> bool:
        # The core reprojects, so Processing needn't warn of layers in different systems.
        return True

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        try:
            values = self._values(parameters, context, feedback)
            counts = self._run_core(self._command(values), feedback)
        except BadInput as error:
            raise self.refusal(str(error)) from None
        self.results = {field.name: given[0] for field, given in values if field.spec.kind.startswith("output")}
        # Set where the user ticked "Open output file after running algorithm".
        self.open_in = getattr(parameters.get("OUTPUT"), "destinationProject", None)
        output = self.results.get("OUTPUT", "")
        self.results.update({f"{name.upper()}_LAYER": f"{output}|layername={name}" for name in self.entry.layers})
        if self.job == "simulate":
            self.results.update({name.upper(): str(Path(output, f"{name}.tif")) for name in SAMPLE_RASTERS})
        self.results.update({name.upper(): count for name, count in counts.items()})
        return self.results

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict[str, Any]:
        if self.entry.layers:
            self._show_plant(context, feedback)
        elif self.job == "simulate" and context.project():
            paths = [Path(self.results[name.upper()]) for name in SAMPLE_RASTERS]
            layers = [QgsRasterLayer(str(path), path.stem) for path in paths if not refresh(path, context.project())]
            load_as_group(layers, tr("Sample plant"), context.project(), context)
        return self.results

    def _values(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> list[tuple[Field, list[str]]]:
        """The fields that have a value."""
        # QGIS would drop a misspelt name, and the run would silently go without that input.
        if unknown := sorted(set(parameters) - {field.name for field in self.fields}):
            feedback.pushWarning(tr("{} has no parameter {}.").format(self.id(), ", ".join(unknown)))
        values = []
        for field in self.fields:
            given = words(field, self.parameterDefinition(field.name), parameters.get(field.name), context, feedback)
            if given and field.spec.suffixes == GEOPACKAGE:
                check_saved(Path(given[0].partition("|layername=")[0]), context.project())
            if given:
                values.append((field, given))
            elif field.required:
                raise BadInput(tr("{} is missing. Give it a value.").format(_named(field)))
        return values

    def _command(self, values: list[tuple[Field, list[str]]]) -> list[str]:
        command = ["-m", "pv_gis", *self.job.split()]
        command += [word for field, given in values if field.positional for word in given]
        for field, given in values:
            if field.spec.kind == "flag":
                command.append(flag(field.option))
            elif not field.positional:
                # Joined, so that a value may start with a dash.
                command += [f"{flag(field.option)}={word}" for word in given]
        return [*command, "--json"]

    def _run_core(self, command: list[str], feedback: QgsProcessingFeedback) -> dict[str, float]:
        python = core_python()
        if python is None:
            message = tr("PV Inspection is not set up yet. Run “Set up PV Inspection” (pv_gis:setup) once.")
            raise QgsProcessingException(message)
        feedback.setProgressText(tr("Starting"))
        listener = Listener(feedback)
        ending = run_child(python, command, core_variables(), feedback, listener)
        event = listener.last
        if event.get("event") == "error":
            raise BadInput(self._in_dialog_words(event["message"]))
        if ending.problem or not event:
            feedback.pushConsoleInfo(ending.errors)
            message = tr("PV Inspection stopped unexpectedly. {}. If this happens again, run Set up once more.")
            raise QgsProcessingException(message.format(ending.problem or tr("It gave no result")))
        feedback.setProgress(100)
        for line in event["lines"]:
            feedback.pushInfo(self._in_dialog_words(line))
        return event["counts"]

    def _in_dialog_words(self, text: str) -> str:
        """The core's remedies name command-line flags, which a user of QGIS has never seen."""
        # A trainer tells where its model goes in an inspection. Of two fields for one flag, the first is named.
        names = {flag(field.option): _named(field) for field in reversed([*self.fields, *job_fields("inspect")])}
        text = in_toolbox_words(text)
        return re.sub(r"(?<![^\s(`])--[a-z-]+", lambda match: names.get(match[0], match[0]), text)

    def _show_plant(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        output = self.results["OUTPUT"]
        shown = refresh(Path(output), context.project())
        if self.open_in is None:
            return
        names = [name for name in self.entry.layers if name not in shown]
        if "UNMAPPED_M2" not in self.results:  # An empty layer would only raise questions.
            names = [name for name in names if name != "unmapped"]
        layers = [QgsVectorLayer(self.results[f"{name.upper()}_LAYER"], name, "ogr") for name in names]
        is_temporary = Path(QgsProcessingUtils.tempFolder()) in Path(output).parents
        load_as_group(
            layers, tr("Inspection (temporary)") if is_temporary else Path(output).stem, self.open_in, context
        )
        if is_temporary:
            feedback.pushWarning(tr("This result is deleted when QGIS closes. To keep it, choose a GeoPackage."))


def _named(field: Field) -> str:
    return f"“{tr(field.spec.label)}” ({field.name})"
