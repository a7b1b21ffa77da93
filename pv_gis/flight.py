"""What a run's rasters show, before the register is looked at: which pixels they are, and where the modules lie."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd
import shapely
from shapely.affinity import translate

from .alignment.flight_blocks import Joined, join_blocks
from .alignment.given_modules import place_given
from .geometry.frame import Frame
from .geometry.modules import Modules
from .geopackage.migration import file_checksum
from .inputs import Inputs
from .layout.address import address
from .layout.find import find_modules
from .modelfile import unload
from .options import DetectOptions
from .raster.checksum import pixel_checksum
from .raster.source import open_thermal
from .register.given import offered_columns
from .register.surveys import standing_unit
from .work import Work


@dataclass(frozen=True)
class Flight:
    """All of it lies in the metres of `frame`."""

    checksums: list[list[str]]  # for each thermal raster, that of its pixels and any that format 1 would have given it
    unit: str | None
    blocks: Joined
    detected: Modules  # addressed
    modules: Modules  # the given ones if there are any, or else the detected ones
    given_columns: pd.DataFrame  # a row for each of `modules`
    unmapped: shapely.Geometry
    notes: list[str]

    @property
    def frame(self) -> Frame:
        return self.blocks.rasters[0].frame

    @property
    def mapped_ground(self) -> shapely.Geometry:
        """The ground on which this flight would have found a module."""
        return self.blocks.footprint - self.unmapped


def _checksums(inputs: Inputs, work: Work) -> list[list[str]]:
    checksums = [[pixel_checksum(raster, work)] for raster in inputs.thermal]
    if any(run["format_version"] == 1 for run in inputs.runs):
        return [[*own, file_checksum(raster.path)] for own, raster in zip(checksums, inputs.thermal, strict=True)]
    return checksums


def map_flight(inputs: Inputs, options: DetectOptions, work: Work) -> Flight:
    """Find the modules. Rasters that don't state their unit are read in the one that they were last given."""
    checksums, unit = _checksums(inputs, work), options.unit
    if not unit and not any(raster.celsius for raster in inputs.thermal):
        unit = standing_unit(inputs.runs, checksums)
    if unit != options.unit:
        notes = [*inputs.notes, f"The unit is {unit}, as in the last run of this flight."]
        inputs = replace(inputs, thermal=open_thermal(options.thermal, unit, options.gsd), notes=notes)

    found = [find_modules(raster, inputs.detector, work, options.tile_size, inputs.area) for raster in inputs.thermal]
    unload()
    blocks = join_blocks(inputs.thermal, [each.modules for each in found], [each.footprint for each in found], work)
    # Each block's unmapped areas move as the block did.
    shifts_m = [raster.shift_m for raster in blocks.rasters]
    areas = [translate(area, *shift_m) for each, shift_m in zip(found, shifts_m, strict=True) for area in each.unmapped]

    notes = [
        *(note for raster in (*inputs.thermal, *inputs.rgb) for note in raster.notes),
        *inputs.notes,
        *blocks.notes,
    ]
    modules = detected = address(blocks.modules)
    given_columns = pd.DataFrame()
    if inputs.given:
        modules, given_notes = place_given(inputs.given[0], blocks)
        given_columns, notes = offered_columns(inputs.given[1]), notes + given_notes
    return Flight(checksums, unit, blocks, detected, modules, given_columns, shapely.union_all(areas), notes)
