"""Reading the register that a flight continues."""

from __future__ import annotations

from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely
from pyproj.exceptions import ProjError

from ..errors import LayerError
from ..geometry.frame import Frame
from ..options import DetectOptions
from ..register.previous import LASTING, SEEN, Previous
from ..schema import DRAWN, LAYERS, TYPED_IN
from ..vector import quads
from .access import layer_names, read_layer, read_run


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
