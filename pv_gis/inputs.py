"""Everything that a survey is given, opened and checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from .detectors.base import Detector
from .errors import LayerError, OptionError
from .files import check_output
from .geometry.modules import Modules
from .geopackage.access import check_geopackage, read_runs, register_to_continue
from .options import DetectOptions, InspectOptions
from .raster.source import Raster, open_rgb, open_thermal
from .register.given import distinct, naming_notes
from .register.rows import Row
from .vector import check_overlap, read_area, read_panels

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
    runs: list[Row]  # those of the register that this run continues
    notes: list[str]


def _check_inspection(options: InspectOptions) -> dict[str, Path]:
    from .thermal.assess import MODELS, block_irradiance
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
    return MODELS | ({"faults": check_model(options.fault_model)} if options.rgb else {})


def _given(
    path: Path, thermal: list[Raster], area: shapely.Geometry | None
) -> tuple[tuple[Modules, pd.DataFrame], list[str]]:
    modules, own = read_panels(path, thermal[0].frame)
    check_overlap(path, shapely.points(modules.centres), thermal)
    # A corrected register also has the places of modules that are gone.
    wanted = ~own.reindex(columns=["presence"])["presence"].isin(["missing"]).to_numpy()
    if area is not None:
        wanted &= shapely.contains_xy(area, modules.centres)
        if not wanted.any():
            raise LayerError(f"None of the modules in {path} lies inside --area. Give another area, or leave it out.")
    modules, own = modules[wanted], own[wanted]
    kept = distinct(modules, own)
    notes = naming_notes(own[kept])
    if not kept.all():
        notes.insert(0, f"Outlines in {path.name} that lie on another, and were left out: {(~kept).sum():,}.")
    return (modules[kept], own[kept]), notes


def open_inputs(options: DetectOptions, output: Path) -> Inputs:
    """Raises a `PvGisError` for the first thing that is wrong."""
    thermal = open_thermal(options.thermal, options.unit, options.gsd)
    frame = thermal[0].frame
    rgb = open_rgb(options.rgb, thermal) if isinstance(options, InspectOptions) and options.rgb else []
    check_geopackage(output)
    runs = read_runs(register_to_continue(output, options.previous))
    detector = import_module(f".detectors.{options.method}", __package__).load(options.model)
    detector.check()
    models = {"detector": detector.model} | (_check_inspection(options) if isinstance(options, InspectOptions) else {})
    area = None
    if options.area:
        area = read_area(options.area, frame)
        check_overlap(options.area, area, thermal)
    given, notes = _given(options.panels, thermal, area) if options.panels else (None, [])
    return Inputs(thermal, rgb, detector, area, given, models, runs, notes)
