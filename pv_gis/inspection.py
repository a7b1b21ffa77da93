"""Measuring a run's modules, and logging what that shows: an observation of each, and a sighting of each fault."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from .alignment.flight_blocks import Joined
from .alignment.rgb_shifts import RgbShifts, rgb_shifts
from .findings.building import list_findings
from .findings.pictures import take_pictures
from .geometry.modules import Modules
from .inputs import Inputs
from .options import InspectOptions
from .register.gaps import missing_later
from .register.places import Places
from .register.result import Log, Merged, Result, Stored
from .register.rows import FID, Row, records
from .register.sightings import missing_sightings, sightings_of, with_usual_excess
from .schema import DRAWN, LAYERS, MISSING, PRESENT, SHIFT_COLUMNS
from .thermal.assess import assess_modules
from .visual.classify import classify_modules, unchecked_classes
from .work import Work


def _seen_in_rgb(
    inputs: Inputs, modules: Modules, shifts: RgbShifts | None, options: InspectOptions, work: Work
) -> pd.DataFrame:
    if shifts is None:
        seen = {"fault_class": None, "fault_confidence": np.nan, "fault_note": "No RGB raster was given."}
        return pd.DataFrame(seen | {"rgb_unchecked": None}, range(len(modules)))
    unchecked = np.array([*(unchecked_classes(options.fault_model, raster.gsd_m) for raster in inputs.rgb), None])
    classes = classify_modules(inputs.rgb, modules, shifts, options.fault_model, work)
    return classes.assign(rgb_unchecked=unchecked[shifts.raster])


def _with_earlier_rgb(seen: pd.DataFrame, keys: pd.Series, stored: Stored) -> pd.DataFrame:
    """Keep the RGB class of an earlier run of the same flight, where this run gives a module none."""
    earlier = stored.seen_in_rgb.drop_duplicates("module_key", keep="last").set_index("module_key")
    earlier = earlier.reindex(keys).set_axis(seen.index)
    stays = seen["fault_class"].isna() & earlier["fault_class"].notna()
    return seen.astype(object).mask(stays, earlier.astype(object), axis=0).astype({"fault_confidence": float})


def _drawn_findings(stored: Stored, in_view: set[int]) -> dict[int, list[int]]:
    """List the modules in view of each finding that a person drew, by its `fid`."""
    drawn = [row for row in records(stored.findings) if row["source"] == DRAWN or row["finding_key"] is None]
    if not drawn or not stored.survey.is_latest:
        return {}
    members = Places(stored.panels.to_crs(stored.findings.crs)).of_drawn(drawn)
    seen = {row[FID]: [key for key in keys if key in in_view] for row, keys in zip(drawn, members, strict=True)}
    return {fid: keys for fid, keys in seen.items() if keys}


def _log_of_missing(panels: pd.DataFrame) -> Log:
    observations = pd.DataFrame(panels[["module_key", "panel_id", "block"]]).assign(presence=MISSING)
    return Log(observations, missing_sightings(panels["module_key"]))


def _shifts_by_table(shifts: RgbShifts | None, table_id: pd.Series) -> dict[str, Row]:
    by_module = pd.DataFrame(shifts.shift_m if shifts else np.nan, table_id.index, SHIFT_COLUMNS, dtype=float)
    return by_module.groupby(table_id).median().dropna().round(3).to_dict("index")


def inspect_modules(
    merged: Merged, inputs: Inputs, blocks: Joined, stored: Stored, options: InspectOptions, work: Work
) -> Result:
    """Inspect the modules that are present, note the missing ones, and add both to the run's result."""
    modules, panels = merged.modules, merged.panels
    is_present, is_missing = ((panels["presence"] == presence).to_numpy() for presence in (PRESENT, MISSING))
    present, measured = modules[is_present], panels[is_present].reset_index(drop=True)
    temperatures, notes = assess_modules(blocks.rasters, present, options, work)
    shifts = rgb_shifts(inputs.rgb, present, blocks.footprint, work) if inputs.rgb else None
    in_rgb = _with_earlier_rgb(_seen_in_rgb(inputs, present, shifts, options, work), measured["module_key"], stored)
    measured = measured.assign(**temperatures, **in_rgb)
    sightings = sightings_of(list_findings(measured, present), measured)
    drawn, missing = _drawn_findings(stored, set(measured["module_key"])), _log_of_missing(panels[is_missing])

    members = [*(row["members"] for row in sightings), *drawn.values()]
    firsts = pd.Index(measured["module_key"]).get_indexer([keys[0] for keys in members])
    is_wide = np.array([len(keys) > 1 for keys in members], bool)
    pictures = take_pictures(present, firsts, is_wide, blocks.rasters, inputs.rgb, shifts, work).to_dict("records")
    places = np.flatnonzero(is_missing)
    of_places = take_pictures(modules, places, np.zeros(len(places), bool), blocks.rasters, (), None, work)
    drawn_pictures = dict(zip(drawn, pictures[len(sightings) :], strict=True))
    pictures = [*pictures[: len(sightings)], *of_places.to_dict("records")]
    sightings = [row | taken for row, taken in zip([*sightings, *missing.sightings], pictures, strict=True)]

    observations = with_usual_excess(pd.DataFrame(measured[measured.columns.intersection(LAYERS["observations"])]))
    if is_missing.any():
        observations = pd.concat([observations, missing.observations], ignore_index=True)
    later_logs = [(run, _log_of_missing(gone)) for run, gone in missing_later(stored, measured, present)]
    return replace(
        merged.result,
        notes=[*merged.result.notes, *notes],
        logs=[(merged.result.run, Log(observations, sightings)), *later_logs],
        rgb_shifts_m=_shifts_by_table(shifts if stored.survey.is_latest else None, measured["table_id"]),
        drawn_pictures=drawn_pictures,
    )
