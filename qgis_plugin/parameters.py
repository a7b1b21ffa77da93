"""An option of the core as a Processing parameter, and that parameter's value as words of a command line."""

from __future__ import annotations

import re
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import (
    NULL,
    Qgis,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
    QgsProcessingUtils,
)

from .base import BadInput, tr
from .catalogue import CATALOGUE, FIRST, LAST, in_toolbox_words
from .core.pv_gis.jobs import JOBS
from .core.pv_gis.options import Spec
from .layers import layer_file

Flag = Qgis.ProcessingParameterFlag
GEOPACKAGE = (".gpkg",)


class Field(NamedTuple):
    """A parameter called `name`, whose values go to the core's option `option`."""

    name: str
    option: str
    spec: Spec
    default: Any = None
    required: bool = False
    positional: bool = False


class RasterParameter(QgsProcessingParameterRasterLayer):
    def checkValueIsAcceptable(self, value: Any, context: QgsProcessingContext | None = None) -> bool:
        # Given the context, QGIS would read the raster for its statistics, and leave an .aux.xml beside it.
        return super().checkValueIsAcceptable(value)


def job_fields(job: str) -> list[Field]:
    """A job's parameters, in the order of its dialog."""
    found = []
    for item in fields(JOBS[job].options):
        spec = item.metadata["spec"]
        required = item.default is MISSING or item.name == "output"
        default = None if item.default in (MISSING, ()) else item.default
        found.append(Field(item.name.upper(), item.name, spec, default, required, spec.positional))
        if spec.kind == "raster" and spec.many:
            # A drop-down is far easier than QGIS's list of layers, so the rarer further blocks get their own field.
            more = Spec("rasters", f"{spec.label}: further blocks", "The other flight blocks of the same plant.")
            found.append(Field(f"{item.name.upper()}_BLOCKS", item.name, more, positional=spec.positional))
        if spec.kind == "path":
            found += [Field(name.upper(), item.name, part, positional=True) for name, part in CATALOGUE[job].data]
    return sorted(found, key=lambda field: (not field.spec.basic, field.option in LAST, field.option not in FIRST))


def definition(field: Field) -> QgsProcessingParameterDefinition:
    spec = field.spec
    parameter = _output(field) if spec.kind.startswith("output") else _input(field)
    parameter.setHelp(in_toolbox_words(tr(spec.help)))
    flags = parameter.flags()
    if not field.required and field.default is None:
        flags |= Flag.Optional
    if not spec.basic:
        flags |= Flag.Advanced
    if spec.kind == "path":
        flags |= Flag.Hidden
    parameter.setFlags(flags)
    return parameter


def _file_filter(suffixes: tuple[str, ...]) -> str:
    filters = [tr("{} files (*{})").format(suffix[1:].upper(), suffix) for suffix in suffixes]
    return ";;".join(filters) or tr("All files (*.*)")


def _input(field: Field) -> QgsProcessingParameterDefinition:
    spec, named = field.spec, (field.name, tr(field.spec.label))
    if spec.kind == "raster":
        return RasterParameter(*named)
    if spec.kind == "rasters":
        return QgsProcessingParameterMultipleLayers(*named, Qgis.ProcessingSourceType.Raster)
    if spec.kind == "layer":
        return QgsProcessingParameterFeatureSource(*named, [Qgis.ProcessingSourceType.VectorPolygon])
    if spec.kind == "file" and spec.suffixes == GEOPACKAGE:
        # Any layer of a plant stands for its file, so the plant on the map needn't be looked up on disk.
        return QgsProcessingParameterVectorLayer(*named, [Qgis.ProcessingSourceType.VectorPolygon])
    if spec.kind == "file":
        return QgsProcessingParameterFile(*named, fileFilter=_file_filter(spec.suffixes))
    if spec.kind == "folder":
        return QgsProcessingParameterFile(*named, Qgis.ProcessingFileParameterBehavior.Folder)
    if spec.kind == "flag":
        return QgsProcessingParameterBoolean(*named, field.default)
    if spec.choices:
        return QgsProcessingParameterEnum(*named, spec.choices, defaultValue=field.default, usesStaticStrings=True)
    if spec.kind == "text" or spec.many:
        return QgsProcessingParameterString(*named, field.default)
    types = Qgis.ProcessingNumberParameterType
    kind = types.Integer if spec.kind == "int" else types.Double
    return QgsProcessingParameterNumber(*named, kind, field.default, minValue=spec.bounds[0], maxValue=spec.bounds[1])


def _output(field: Field) -> QgsProcessingParameterDefinition:
    spec, named = field.spec, (field.name, tr(field.spec.label))
    if spec.kind == "output_folder":
        return QgsProcessingParameterFolderDestination(*named)
    if spec.suffixes != GEOPACKAGE:
        return QgsProcessingParameterFileDestination(
            *named, _file_filter(spec.suffixes), createByDefault=field.required
        )
    parameter = QgsProcessingParameterVectorDestination(*named, Qgis.ProcessingSourceType.VectorPolygon)
    # The file is updated, not replaced, so "Do you want to replace it?" would be the wrong question.
    parameter.setMetadata({"widget_wrapper": {"dontconfirmoverwrite": True}})
    return parameter


def words(
    field: Field,
    parameter: QgsProcessingParameterDefinition,
    given: Any,
    context: QgsProcessingContext,
    feedback: QgsProcessingFeedback,
) -> list[str]:
    """The parameter's values as text. They are not checked here, so that the core's messages are the only ones."""
    values = [one for one in (given if isinstance(given, (list, tuple)) else [given]) if one not in (None, NULL, "")]
    if len(values) > 1 and not (field.spec.many or field.spec.kind == "rasters"):
        raise BadInput(tr("{} was given {} times. Give it once.").format(field.name, len(values)))
    texts = [text for value in values if (text := _text(field.spec, parameter, value, context, feedback))]
    if field.spec.kind in ("int", "float") and field.spec.many:
        return re.findall(r"[^,;\s]+", " ".join(texts))
    return texts


def _text(
    spec: Spec,
    parameter: QgsProcessingParameterDefinition,
    value: Any,
    context: QgsProcessingContext,
    feedback: QgsProcessingFeedback,
) -> str:
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        # Only its path: Processing would open the file as one unstyled layer, and complain of it after a failure.
        value = value.sink
    read, alone = QgsProcessingParameters, {parameter.name(): value}
    if spec.kind == "flag":
        return "true" * read.parameterAsBoolean(parameter, alone, context)
    if spec.kind == "int" and isinstance(value, float):
        return str(round(value))
    if spec.choices and str(value) in map(str, range(len(spec.choices))):
        # qgis_process's help numbers the choices.
        return spec.choices[int(value)]
    if spec.kind in ("int", "float", "text"):
        return read.parameterAsString(parameter, alone, context)
    if spec.kind.startswith("output"):
        is_layer = spec.suffixes == GEOPACKAGE
        return _absolute(
            (read.parameterAsOutputLayer if is_layer else read.parameterAsFileOutput)(parameter, alone, context)
        )
    if spec.kind == "layer" and not (isinstance(value, str) and _is_plain_path(value, context)):
        # A copy, because the core can't see a selection, a filter, unsaved edits or a layer in memory.
        # A field with suffixes takes a whole layer in its own file, where the core needs the file's other layers.
        formats = [suffix[1:] for suffix in spec.suffixes]
        copy, name = read.parameterAsCompatibleSourceLayerPathAndLayerName(
            parameter, alone, context, formats, "gpkg", feedback
        )
        if not copy:
            raise BadInput(tr("{} is no layer that QGIS can read. Choose another.").format(parameter.description()))
        # QGIS gives the original's layer name even with a copy, whose only layer has another.
        original = read.parameterAsVectorLayer(parameter, alone, context)
        return f"{copy}|layername={name}" if name and original and layer_file(original) == Path(copy) else copy
    text = value if isinstance(value, QgsMapLayer) else read.parameterAsString(parameter, alone, context)
    layer = text if isinstance(text, QgsMapLayer) else _open_layer(text, context)
    if layer is None:
        return _absolute(text.partition("|layername=")[0])
    if path := layer_file(layer):
        return str(path)
    raise BadInput(tr("The layer {} is not a file on disk. Export it, and choose the export.").format(layer.name()))


def _open_layer(text: str, context: QgsProcessingContext) -> QgsMapLayer | None:
    """The layer with this id or name, in the project or among a model's earlier results."""
    return None if Path(text).is_file() else QgsProcessingUtils.mapLayerFromString(text, context, False)


def _is_plain_path(text: str, context: QgsProcessingContext) -> bool:
    return "|" not in text and "://" not in text and _open_layer(text, context) is None


def _absolute(path: str) -> str:
    return path and str(Path(path).expanduser().absolute())
