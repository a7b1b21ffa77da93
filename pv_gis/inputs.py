"""Everything that a survey is given, opened and checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from .detectors.base import Detector
from .errors import OptionError
from .modules import Modules
from .options import DetectOptions, InspectOptions
from .output.geopackage import check_output
from .raster.source import Raster, open_rgb, open_thermal
from .raster.vectors import check_overlap, read_area, read_panels
from .register.previous import Previous, flight_of, open_previous

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Inputs:
    thermal: list[Raster]
    rgb: list[Raster]
    detector: Detector
    area: shapely.Geometry | None
    given: tuple[Modules, pd.DataFrame] | None
    models: dict[str, Path]  # each model file that the run uses, by its role
    flight: str
    previous: Previous | None


def _check_inspection(options: InspectOptions) -> dict[str, Path]:
    from .thermal import cause
    from .thermal.assess import block_irradiance
    from .thermal.standard import load_standard
    from .visual.classify import check_model

    if options.fault_model and not options.rgb:
        raise OptionError("--fault-model classifies an RGB raster, and none was given. Add --rgb, or leave it out.")
    if options.report:
        if not options.output:
            raise OptionError("The report is made from the GeoPackage, and none is written. Give --output too.")
        check_output(options.report, options.inputs())
    load_standard(options.standard)
    block_irradiance(options)
    return {"thermal": cause.MODEL} | ({"faults": check_model(options.fault_model)} if options.rgb else {})


def open_inputs(options: DetectOptions) -> Inputs:
    """Raises a `PvGisError` for the first thing that is wrong."""
    thermal = open_thermal(options.thermal, options.unit, options.gsd)
    frame = thermal[0].frame
    rgb = open_rgb(options.rgb, thermal) if isinstance(options, InspectOptions) and options.rgb else []
    if options.output:
        check_output(options.output, options.inputs())
    detector = import_module(f".detectors.{options.method}", __package__).load(options.model)
    detector.check()
    models = {"detector": detector.model} | (_check_inspection(options) if isinstance(options, InspectOptions) else {})
    area, given = None, None
    if options.area:
        area = read_area(options.area, frame)
        check_overlap(options.area, area, thermal)
    if options.panels:
        given = read_panels(options.panels, frame)
        # A corrected register also has the places of modules that are gone.
        there = ~given[1].reindex(columns=["presence"])["presence"].isin(["missing"]).to_numpy()
        given = given[0][there], given[1][there]
        check_overlap(options.panels, shapely.points(given[0].centres), thermal)
        if area is not None:
            inside = shapely.contains_xy(area, given[0].centres)
            given = given[0][inside], given[1][inside]
    flight = flight_of(options.thermal)
    return Inputs(thermal, rgb, detector, area, given, models, flight, open_previous(options, frame, flight))
