"""The register that a flight continues: the file given with --previous, or else the output as it stands."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj.exceptions import ProjError

from ..errors import LayerError
from ..options import DetectOptions
from ..output.geopackage import layer_names, read_layer, read_run
from ..output.schema import DRAWN, LAYERS, TYPED_IN
from ..raster.frame import Frame
from ..raster.pixels import open_dataset
from ..raster.vectors import quads

# What a module keeps while no flight sees it.
LASTING = ["panel_id", "table_id", "tier", "col", "inverter", "string_id", "origin"]
# What a survey found of a module.
EXCESS = ["spot_excess", "area_excess"]
SEEN = ["presence", "confidence", "block", "finding_id", "good_view", "t_mean_c", *EXCESS]
# A larger file is hashed in this many pieces, evenly spread.
PIECES, PIECE_BYTES = 4096, 2**16
# QGIS writes these beside a raster that it merely shows.
SIDECARS = (".xml", ".ovr", ".aux")


@dataclass(frozen=True)
class Previous:
    """Geometry is in the new flight's metres, but not yet aligned with it. Row i of `panels` has `corners[i]`."""

    path: Path
    asked_for: bool  # by --previous
    panels: pd.DataFrame
    corners: np.ndarray
    footprint: shapely.Geometry | None  # all the ground that its surveys have seen
    findings: pd.DataFrame  # the product's own, without what the user typed
    surveys: int
    same_rasters: bool
    same_flight: bool  # the same rasters, written into the same file


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(PIECE_BYTES, size // PIECES)):
                file.seek(start)
                digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:16]


def flight_of(thermal: Sequence[Path]) -> str:
    """A word for each raster that follows from its bytes, and those of a VRT's sources, whatever their names."""
    words = []
    for path in thermal:
        with open_dataset(path) as data:
            files = [Path(name) for name in data.files]
        words.append(_digest([file for file in files if file.suffix.lower() not in SIDECARS and file.is_file()]))
    return " ".join(sorted(words))


def open_previous(options: DetectOptions, frame: Frame, flight: str) -> Previous | None:
    """None where there is no register to continue. A --previous that is none raises `LayerError`."""
    path = options.previous or options.output
    if path is None:
        return None
    try:
        previous = _read(path, options, frame, flight)
    except LayerError:
        if options.previous:
            raise
        return None
    # All pictures without a coordinate system lie in one place, whatever they show.
    return previous if previous.asked_for or previous.same_flight or frame.crs.geodetic_crs else None


def _read(path: Path, options: DetectOptions, frame: Frame, flight: str) -> Previous:
    if not path.is_file():
        raise LayerError(f"{path} does not exist. Give --previous the GeoPackage of an earlier survey.")
    run = read_run(path)
    before, now = set((run.get("flight") or "?").split()), set(flight.split())
    # A block that was stitched late belongs to the same flight.
    same_rasters = before <= now or now <= before
    same_flight = same_rasters and bool(options.output and options.output.exists() and path.samefile(options.output))
    wanted = list(LAYERS["panels"]) if same_flight else [*LASTING, *SEEN]
    panels = read_layer(path, "panels", wanted)
    if not isinstance(panels, gpd.GeoDataFrame) or "panel_id" not in panels:
        raise LayerError(f"The layer `panels` of {path} is not that of a survey. Give a file that `pv-gis` wrote.")
    # Shapes that a person drew or copied have no id of their own, and are the GeoPackage's to keep.
    panels = panels[panels["panel_id"].notna() & ~panels["panel_id"].duplicated()]
    panels = panels[shapely.area(panels.geometry.to_numpy()) > 0].reset_index(drop=True)
    findings = read_layer(path, "findings") if "findings" in layer_names(path) else None
    if not isinstance(findings, gpd.GeoDataFrame):
        findings = panels.iloc[:0]
    columns = [name for name in LAYERS["findings"] if name not in TYPED_IN]
    own = pd.DataFrame(findings).reindex(columns=columns)
    ours = own["source"].notna() & ~own["source"].isin([DRAWN]) & own["finding_id"].notna()
    # The modules lie where the very last run put them, even if that only detected.
    outline = gpd.GeoSeries.from_wkt(
        read_layer(path, "runs")["footprint"].iloc[-1:], crs=panels.crs, on_invalid="ignore"
    )
    # The footprint has not followed if a person has reprojected the layer.
    outline = outline.where(outline.intersects(shapely.box(*panels.total_bounds)))
    try:
        corners = quads(frame.geometries_in(panels.geometry))
        footprint, own["geometry"] = frame.geometries_in(outline)[0], frame.geometries_in(findings.geometry)
    except (ProjError, shapely.errors.GEOSException) as error:
        raise LayerError(f"{path} is not in a coordinate system of this plant. Give its earlier survey.") from error
    return Previous(
        path,
        options.previous is not None,
        pd.DataFrame(panels).reindex(columns=wanted),
        corners,
        footprint,
        own[ours].drop_duplicates("finding_id").reset_index(drop=True),
        run["survey"] or 0,
        same_rasters,
        same_flight,
    )
