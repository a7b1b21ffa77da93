"""The one matcher for modules: which of a flight's modules the register knows, and what became of its others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ..alignment.earlier_survey import Overlay
from ..geometry.modules import GIVEN, Modules
from ..geometry.overlaps import clashes
from ..layout.address import locate
from ..raster.footprint import covers
from ..schema import BY_HAND, MISSING, NOT_OBSERVED, PRESENT
from ..thermal.bare_ground import Likeness
from .known import Known
from .surveys import Survey

# Nearer to the edge of a raster, a module may be there and not be found.
EDGE_M = 1.0
# Below this confidence an outline may be a phantom, so the log notes whether it lay on bare ground.
SURE_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Matched:
    """The addressed modules of a run: first those that it found, then the register's others on the same ground."""

    modules: Modules
    found_row: np.ndarray  # each one's row among the modules found, or -1
    known_row: np.ndarray  # each one's row in `Known`, or -1
    keeps_shape: np.ndarray  # whether its outline is the register's, moved onto this flight
    presence: np.ndarray
    looks_bare: np.ndarray  # whether the detector was unsure of it or blind to it, and its place is like the ground
    dropped: np.ndarray  # the rows in `Known` of modules that were never there


def _pair_by_overlap(partner: np.ndarray, found: Modules, places: np.ndarray) -> np.ndarray:
    """Also pair outlines that overlap without being alike: the same module, mapped better or reshaped by hand."""
    single, free = np.flatnonzero(partner < 0), np.delete(np.arange(len(places)), partner[partner >= 0])
    own, other = clashes(found.corners[single], places[free])
    pairs = pd.DataFrame({"found": single[own], "known": free[other]})
    apart_m = np.linalg.norm(found.centres[single[own]] - places[free[other]].mean(axis=1), axis=1)
    pairs = pairs.iloc[np.argsort(apart_m)].drop_duplicates("found").drop_duplicates("known")
    partner = partner.copy()
    partner[pairs["found"]] = pairs["known"]
    return partner


def _overlapping(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(corners)), clashes(corners, others)[0])


def _is_among(known: Known, sighted: pd.DataFrame) -> np.ndarray:
    return known.modules.index.isin(sighted["module_key"])


def match_modules(
    found: Modules,
    footprint: shapely.Geometry,
    known: Known,
    overlay: Overlay,
    sighted: pd.DataFrame,
    survey: Survey,
    look: Callable[[np.ndarray], Likeness],
) -> Matched:
    """Merge the modules found with the register's. The user's stay as they are, and the others are mapped anew.

    `look` tells for outlines how like the ground this flight shows them.
    """
    places = known.corners + overlay.moves_m[:, None]
    partner = _pair_by_overlap(overlay.partner, found, places)
    deleted, origin = known.modules["deleted"].to_numpy(bool), known.modules["origin"]
    has_drawing = bool((found.origin == GIVEN).any())
    is_fixed = deleted | origin.isin([BY_HAND] if has_drawing else [BY_HAND, "given"]).to_numpy()
    is_theirs = is_fixed | known.modules["annotated"].to_numpy(bool)

    # A new outline gives way to the user's, and an untouched outline gives way to a new one.
    unpaired = ~np.isin(np.arange(len(places)), partner)
    kept = ~np.append(deleted, False)[partner]
    kept[partner < 0] = ~_overlapping(found.corners[partner < 0], places[is_fixed | (is_theirs & unpaired)])
    displaced = np.zeros(len(places), bool)
    displaced[unpaired & ~is_theirs] = _overlapping(places[unpaired & ~is_theirs], found.corners[kept])

    # What the detector did not see is looked at, where the flight shows all of it.
    undetected = unpaired.copy()
    undetected[partner[(partner >= 0) & np.isnan(found.confidence)]] = True
    undetected &= ~deleted & covers(footprint.buffer(-EDGE_M), places) & (len(found) > 0)
    bare = np.zeros(len(places), bool)
    bare[undetected] = np.logical_and(*look(places[undetected]))

    in_this, was_detected = sighted["survey"].isin(survey.known), sighted["confidence"].notna()
    was_real = ~in_this & ~sighted["looks_bare"].isin([True])
    # The same pixels can't show a module and bare ground, and neither did a flight in which it looked bare too.
    mapped_on_bare_ground = bare & (
        _is_among(known, sighted[in_this & was_detected]) | ~_is_among(known, sighted[was_real])
    )
    phantom = unpaired & undetected & ~is_theirs & (mapped_on_bare_ground | ~_is_among(known, sighted[~in_this]))
    dropped = phantom | displaced

    in_flight = covers(footprint, places.mean(axis=1, keepdims=True))
    carried = np.flatnonzero(unpaired & ~deleted & ~dropped & (undetected | (is_fixed & in_flight)))
    known_row = np.concatenate([partner[kept], carried])
    keeps_shape = np.concatenate([np.append(is_fixed, False)[partner[kept]], np.ones(len(carried), bool)])
    modules = _joined(found[kept], places[carried], keeps_shape, places[known_row[keeps_shape]])

    # Bare ground is a missing module after a flight that saw one there, and says nothing before such a flight.
    elsewhere = sighted[was_real & was_detected]
    earlier = elsewhere[elsewhere["survey"].isin(survey.earlier)]
    stood_there = [bare & _is_among(known, earlier), bare & _is_among(known, elsewhere)]
    gone = np.select(stood_there, [MISSING, NOT_OBSERVED], PRESENT)
    presence = np.append(gone, PRESENT).astype(object)[known_row]
    presence[(modules.origin == GIVEN) & ~covers(footprint, modules.centres[:, None])] = NOT_OBSERVED
    found_row = np.concatenate([np.flatnonzero(kept), np.full(len(carried), -1)])
    looks_bare = modules.confidence < SURE_CONFIDENCE
    looks_bare[looks_bare] = look(modules.corners[looks_bare]).like_ground
    looks_bare |= np.append(bare, False)[known_row]
    return Matched(modules, found_row, known_row, keeps_shape, presence, looks_bare, np.flatnonzero(dropped))


def _joined(found: Modules, carried: np.ndarray, keeps_shape: np.ndarray, shapes: np.ndarray) -> Modules:
    """The modules found and the carried outlines, addressed together. Those that keep their shape get `shapes`."""
    if not keeps_shape.any():
        return found
    block = found.block[KDTree(found.centres).query(carried.mean(axis=1))[1]] if len(found) else 0
    modules = Modules.concatenate([found, Modules.of(carried, origin=GIVEN, block=block)])
    corners = modules.corners.copy()
    corners[keeps_shape] = shapes
    return locate(replace(modules, corners=corners))
