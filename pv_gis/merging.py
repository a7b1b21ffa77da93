"""Laying a flight over the register, and merging the two layouts."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import shapely
from pyproj.exceptions import ProjError
from shapely.affinity import translate

from .alignment import solver
from .alignment.earlier_survey import MAX_PULL_M, Overlay, lay_over
from .alignment.layouts import NEGLIGIBLE_M
from .alignment.painting import Layout
from .errors import AlignmentError
from .flight import Flight
from .options import DetectOptions
from .raster.footprint import merged
from .register.gaps import note_gaps
from .register.known import Known, known_modules
from .register.matching import Matched, match_modules
from .register.panels import lay_out
from .register.result import Merged, Move, Result, Stored
from .register.rows import Row, parsed
from .register.strings import name_strings
from .register.unmapped import without_modules
from .schema import MISSING
from .thermal.bare_ground import Likeness, compare_with_ground
from .work import Work


@dataclass(frozen=True)
class _Placement:
    """All the ground seen so far, and where the first corner of each known raster lies, by its checksum."""

    ground: shapely.Geometry
    anchors: dict[str, np.ndarray]

    def moved(self, shift_m: np.ndarray) -> _Placement:
        return _Placement(translate(self.ground, *shift_m), {name: at + shift_m for name, at in self.anchors.items()})


def _placement_of_register(stored: Stored, known: Known, flight: Flight) -> _Placement:
    to_metres = partial(flight.frame.from_crs, crs=stored.mapped.crs)
    last = stored.runs[-1] if stored.runs else {}
    around = shapely.convex_hull(shapely.linestrings(known.corners.reshape(-1, 2))) if len(known.corners) else None
    with np.errstate(invalid="ignore"), suppress(shapely.errors.GEOSException):
        ground = shapely.transform(shapely.from_wkt(last.get("footprint")), to_metres)
        # The run's coordinates have not followed if a person has reprojected the layers.
        if ground is not None and (around is None or ground.intersects(around)):
            return _Placement(ground, {name: to_metres(at) for name, at in parsed(last["anchors"], {}).items()})
    return _Placement(around or shapely.Polygon(), {})


def _placement_of_flight(flight: Flight) -> _Placement:
    rasters = zip(flight.checksums, flight.blocks.rasters, strict=True)
    return _Placement(flight.mapped_ground, {checksums[0]: raster.outline[0] for checksums, raster in rasters})


def _placement_columns(register: _Placement, own: _Placement, stored: Stored, flight: Flight) -> Row:
    to_crs = partial(flight.frame.to_crs, crs=stored.mapped.crs)
    return {
        "footprint": shapely.transform(merged([register.ground, own.ground]), to_crs).wkt,
        "anchors": json.dumps({name: to_crs(at).tolist() for name, at in (register.anchors | own.anchors).items()}),
    }


def _overlay(flight: Flight, known: Known, register: _Placement, stored: Stored, options: DetectOptions) -> Overlay:
    own = _placement_of_flight(flight).anchors
    overlay = lay_over(
        flight.modules,
        flight.mapped_ground,
        Layout(known.corners, register.ground, str(stored.path)),
        known_shift_m=next((register.anchors[name] - own[name] for name in own if name in register.anchors), None),
        given_shift_m=np.array(options.shift) if options.shift else None,
        same_survey=bool(stored.survey.known),
        is_drawing=options.panels is not None,
    )
    # Outlines that are off by less than a pixel of the detector stay exactly where they are.
    if len(known.corners) and np.median(np.linalg.norm(overlay.moves_m, axis=1)) < NEGLIGIBLE_M:
        return replace(overlay, moves_m=np.zeros_like(overlay.moves_m))
    return overlay


def _likeness(flight: Flight, work: Work, places: np.ndarray) -> Likeness:
    """Compare places with the ground. What is unmapped looks like modules, and so never like the ground."""
    like_ground, unsaturated = compare_with_ground(flight.blocks.rasters, places, flight.detected, work)
    return Likeness(like_ground & ~shapely.contains_xy(flight.unmapped, places.mean(axis=1)), unsaturated)


def _offered(flight: Flight, matched: Matched, options: DetectOptions) -> tuple[pd.DataFrame, list[str]]:
    """Collect what --panels and --strings say of each matched module. Of two names, that of --strings counts."""
    offered = flight.given_columns.astype(object).reindex(matched.found_row).reset_index(drop=True)
    if not options.strings:
        return offered, []
    names, notes = name_strings(options.strings, flight.frame, matched.modules, flight.blocks.footprint)
    return offered.assign(**names.fillna(offered.reindex(columns=names.columns))), notes


def _notes(stored: Stored, known: Known, matched: Matched, move_m: np.ndarray) -> list[str]:
    if not len(known.corners):
        return []
    counts = {
        "new": (matched.known_row < 0).sum(),
        "missing": (matched.presence == MISSING).sum(),
        "dropped as wrongly mapped": len(matched.dropped),
    }
    others = "".join(f"; {count:,} {name}" for name, count in counts.items() if count)
    notes = []
    if others or not stored.survey.known:
        notes.append(f"{(matched.known_row >= 0).sum():,} modules keep their ids from {stored.path.name}{others}.")
    if not stored.survey.is_latest:
        notes.append("This flight is older than the latest survey, so it only fills in the history.")
    elif np.linalg.norm(move_m) > MAX_PULL_M:
        notes.append(f"This flight lies {solver.in_words(move_m)} of the last, and the register now lies with it.")
    return notes


def merge_flight(flight: Flight, stored: Stored, run: Row, options: DetectOptions, work: Work) -> Merged:
    """Match, name and place the flight's modules. The result's `run` gains the columns that this decides."""
    frame, footprint = flight.frame, flight.blocks.footprint
    try:
        known = known_modules(stored, frame)
        register, own = _placement_of_register(stored, known, flight), _placement_of_flight(flight)
    except (ProjError, shapely.errors.GEOSException) as error:
        raise AlignmentError(
            f"{stored.path} is not a survey of this plant: its coordinate system is unrelated. Choose another file."
        ) from error
    overlay = _overlay(flight, known, register, stored, options)
    look = partial(_likeness, flight, work)
    matched = match_modules(flight.modules, footprint, known, overlay, stored, look)
    offered, string_notes = _offered(flight, matched, options)

    # The register lies on its latest flight. An older one is moved onto the register instead, and replaces no area.
    centres, moves_m = known.corners.mean(axis=1), overlay.moves_m
    typical_m = np.median(moves_m, axis=0) if len(moves_m) else np.zeros(2)
    move = to_register = Move(frame, centres, np.zeros_like(moves_m))
    if stored.survey.is_latest:
        move, register, ground = Move(frame, centres, moves_m), register.moved(typical_m), footprint
    else:
        to_register, own, ground = Move(frame, centres + moves_m, -moves_m), own.moved(-typical_m), shapely.Polygon()
    panels, mapped, in_run = lay_out(stored, known, matched, offered, move, to_register)
    gaps = note_gaps(matched.modules, in_run["module_key"].to_numpy(), look) if run["job"] == "inspect" else None

    result = Result(
        run=run | _placement_columns(register, own, stored, flight) | {"gaps": gaps},
        panels=panels,
        mapped=mapped,
        dropped=known.modules.index[matched.dropped].tolist(),
        move=move,
        ground=ground,
        unmapped=without_modules(flight.unmapped & ground, matched.modules.corners),
        notes=[*flight.notes, *string_notes, *_notes(stored, known, matched, typical_m)],
    )
    return Merged(result, matched.modules, in_run)
