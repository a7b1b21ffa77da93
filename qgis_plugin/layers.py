"""The files of a run as layers of the user's project."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsMapLayer, QgsProcessingContext, QgsProject, QgsProviderRegistry, QgsVectorLayer

from .base import BadInput, tr


def layer_file(layer: QgsMapLayer) -> Path | None:
    """The file that a layer shows, if it is one that GDAL reads."""
    path = _source(layer).get("path") if layer.providerType() in ("gdal", "ogr") else None
    return Path(path).absolute() if path else None


def name_in_file(layer: QgsMapLayer) -> str | None:
    """Its name in its GeoPackage, whatever the project calls it."""
    return _source(layer).get("layerName")


def _source(layer: QgsMapLayer) -> dict[str, str]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())


def layers_of(path: Path, project: QgsProject | None) -> list[QgsMapLayer]:
    layers = project.mapLayers().values() if project else ()
    return [layer for layer in layers if (file := layer_file(layer)) and file.resolve() == path.resolve()]


def check_saved(path: Path, project: QgsProject | None) -> None:
    """The core reads the file, so it would miss unsaved edits, and saving them later could hit the wrong rows."""
    for layer in layers_of(path, project):
        if layer.isModified():
            raise BadInput(tr("The layer {} has unsaved edits. Save them, then run this again.").format(layer.name()))


def refresh(path: Path, project: QgsProject | None) -> list[str | None]:
    """Makes the project's layers of a rewritten file show its new content. Returns their names in the file."""
    layers = layers_of(path, project)
    for layer in layers:
        layer.reload()
        if isinstance(layer, QgsVectorLayer):
            layer.removeSelection()
            layer.updateExtents()
        layer.triggerRepaint()
    return [name_in_file(layer) for layer in layers]


def load_as_group(layers: list[QgsMapLayer], group: str, project: QgsProject, context: QgsProcessingContext) -> None:
    """Has Processing add the layers when the run is over, the first on top.

    They are opened here because Processing, given only a path, ignores the style stored in the file.
    """
    for rank, layer in enumerate(reversed(layers)):
        details = QgsProcessingContext.LayerDetails(layer.name(), project)
        details.forceName, details.groupName, details.layerSortKey = True, group, rank
        context.temporaryLayerStore().addMapLayer(layer)
        context.addLayerToLoadOnCompletion(layer.id(), details)
