"""A survey from end to end.

raster → detect → grid → join blocks → address → names → thermal, visual → findings → history
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import geopandas as gpd

from .alignment.flight_blocks import Joined, join_blocks
from .alignment.given_modules import place_given
from .geometry.modules import Modules
from .inputs import Inputs
from .layout.address import address
from .layout.find import find_modules
from .modelfile import unload
from .options import DetectOptions, InspectOptions
from .register.given import with_own_columns
from .register.history import add_history
from .register.identity import Match, match_previous
from .register.layers import panels_of, tables_of
from .register.result import Result
from .register.run import describe_run
from .register.strings import name_strings
from .work import Work


@dataclass(frozen=True)
class Layout:
    """Row i of `panels` is module i."""

    blocks: Joined
    modules: Modules
    panels: gpd.GeoDataFrame
    match: Match | None
    notes: list[str]


def _lay_out(inputs: Inputs, options: DetectOptions, work: Work) -> Layout:
    frame = inputs.thermal[0].frame
    found = [find_modules(raster, inputs.detector, work, options.tile_size, inputs.area) for raster in inputs.thermal]
    blocks = join_blocks(inputs.thermal, [each.modules for each in found], [each.footprint for each in found], work)
    if inputs.given:
        modules, notes = place_given(inputs.given[0], blocks)
        panels = with_own_columns(panels_of(modules, frame), inputs.given[1])
    else:
        modules, notes = address(blocks.modules), []
        panels = panels_of(modules, frame)
    if options.strings:
        names, string_notes = name_strings(options.strings, frame, modules, blocks.footprint)
        panels, notes = panels.assign(**names), notes + string_notes
    panels, match, match_notes = match_previous(inputs.previous, frame, modules, blocks.footprint, panels)
    return Layout(blocks, modules, panels, match, blocks.notes + notes + match_notes)


def _inspect(inputs: Inputs, layout: Layout, run: dict[str, object], options: InspectOptions, work: Work) -> Result:
    # Imported here, so that `detect` doesn't wait for them.
    from .alignment.rgb_shifts import rgb_shifts
    from .findings.building import list_findings
    from .findings.pictures import add_pictures
    from .thermal.assess import assess_modules
    from .thermal.standard import load_standard
    from .visual.classify import classify_modules

    thermal, modules, shifts = layout.blocks.rasters, layout.modules, None
    temperatures, notes = assess_modules(thermal, modules, options, work)
    panels = layout.panels.assign(**temperatures, fault_note="No RGB raster was given.")
    if inputs.rgb:
        shifts = rgb_shifts(inputs.rgb, modules, layout.blocks.footprint, work)
        panels = panels.assign(**classify_modules(inputs.rgb, modules, shifts, options.fault_model, work))
    findings = list_findings(panels, modules, thermal[0].frame, options)
    panels = panels.drop(columns="maybe_seam", errors="ignore")  # It describes a finding, not a module.
    findings = add_pictures(findings, panels, modules, thermal, inputs.rgb, shifts, work)
    tables = tables_of(panels, shifts.shift_m if shifts else None)
    return Result(panels, tables, findings, run | {"standard": load_standard(options.standard).text}, tuple(notes))


def survey(inputs: Inputs, options: DetectOptions, work: Work) -> Result:
    """Find the modules and, given `InspectOptions`, their faults."""
    layout = _lay_out(inputs, options, work)
    unload()
    run = describe_run(options, inputs.thermal, inputs.models) | {"flight": inputs.flight}
    if isinstance(options, InspectOptions):
        result = _inspect(inputs, layout, run, options, work)
    else:
        result = Result(layout.panels, tables_of(layout.panels), None, run)
    result = add_history(result, layout.match, inputs.thermal[0].frame, layout.blocks.footprint, options)
    raster_notes = [note for raster in (*inputs.thermal, *inputs.rgb) for note in raster.notes]
    return replace(result, notes=tuple(dict.fromkeys([*raster_notes, *inputs.notes, *layout.notes, *result.notes])))
