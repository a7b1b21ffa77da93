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
from .result import Stored

# Nearer to the edge of a raster, a module may be there and not be found.
EDGE_M = 1.0
# Below this confidence an outline may be a phantom, so the log notes whether it lay on bare ground.
SURE_CONFIDENCE = 0.95
# Tells for outlines how like the ground this flight shows them.
Look = Callable[[np.ndarray], Likeness]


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


def _of_partners(values: np.ndarray, partner: np.ndarray, default: object = False) -> np.ndarray:
    """Look up `values` at the rows `partner`, with the `default` for -1."""
    return np.append(values, np.array([default]))[partner]


def _overlapping(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(corners)), clashes(corners, others)[0])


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


def _fate_if_undetected(known: Known, stored: Stored, bare: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Judge each known module by the log, in case this flight doesn't detect it: is it a phantom, and its presence."""
    log, survey = stored.sighted, stored.survey
    other_flight, detected = ~log["survey"].isin(survey.known), log["confidence"].notna()
    stood = other_flight & ~log["looks_bare"].isin([True])

    def ever(condition: pd.Series) -> np.ndarray:
        return known.modules.index.isin(log.loc[condition, "module_key"])

    # The same pixels can't show both a module and bare ground.
    was_always_bare = bare & (ever(detected & ~other_flight) | ~ever(stood))
    is_phantom = was_always_bare | ~ever(other_flight)
    # Bare ground is a missing module after a flight that saw one there, and says nothing before such a flight.
    stood_earlier = ever(stood & detected & log["survey"].isin(survey.earlier))
    presence = np.select([bare & stood_earlier, bare & ever(stood & detected)], [MISSING, NOT_OBSERVED], PRESENT)
    return is_phantom, presence.astype(object)


def _joined(found: Modules, carried: np.ndarray, keeps_shape: np.ndarray, shapes: np.ndarray) -> Modules:
    """Address the modules found and the carried outlines together. Those that keep their shape get `shapes`."""
    if not keeps_shape.any():
        return found
    block = found.block[KDTree(found.centres).query(carried.mean(axis=1))[1]] if len(found) else 0
    modules = Modules.concatenate([found, Modules.of(carried, origin=GIVEN, block=block)])
    corners = modules.corners.copy()
    corners[keeps_shape] = shapes
    return locate(replace(modules, corners=corners))


def match_modules(
    found: Modules, footprint: shapely.Geometry, known: Known, overlay: Overlay, stored: Stored, look: Look
) -> Matched:
    """Merge the modules found with the register's. The user's stay as they are, and the others are mapped anew."""
    places = known.corners + overlay.moves_m[:, None]
    partner = _pair_by_overlap(overlay.partner, found, places)
    unpaired = ~np.isin(np.arange(len(places)), partner)
    deleted = known.deleted
    # A given outline is replaced only by a newer drawing.
    fixed_origins = [BY_HAND] if (found.origin == GIVEN).any() else [BY_HAND, "given"]
    is_fixed = deleted | known.modules["origin"].isin(fixed_origins).to_numpy()
    is_untouched = ~is_fixed & ~known.annotated

    # A new outline gives way to the user's, and an untouched outline gives way to a new one.
    kept = ~_of_partners(deleted, partner)
    kept[partner < 0] = ~_overlapping(found.corners[partner < 0], places[is_fixed | (unpaired & ~is_untouched)])
    droppable = unpaired & is_untouched
    displaced = droppable.copy()
    displaced[droppable] = _overlapping(places[droppable], found.corners[kept])

    # What the detector did not see is looked at, where the flight shows all of it.
    detected = np.isin(np.arange(len(places)), partner[~np.isnan(found.confidence)])
    looked_at = ~detected & ~deleted & covers(footprint.buffer(-EDGE_M), places) & (len(found) > 0)
    bare = looked_at.copy()
    bare[looked_at] = np.logical_and(*look(places[looked_at]))
    is_phantom, presence = _fate_if_undetected(known, stored, bare)
    dropped = displaced | (droppable & looked_at & is_phantom)

    in_flight = covers(footprint, places.mean(axis=1, keepdims=True))
    carried = np.flatnonzero(unpaired & ~deleted & ~dropped & (looked_at | (is_fixed & in_flight)))
    found_row = np.concatenate([np.flatnonzero(kept), np.full(len(carried), -1)])
    known_row = np.concatenate([partner[kept], carried])
    keeps_shape = _of_partners(is_fixed, known_row) | (found_row < 0)
    modules = _joined(found[kept], places[carried], keeps_shape, places[known_row[keeps_shape]])

    presence = _of_partners(presence, known_row, PRESENT)
    presence[(modules.origin == GIVEN) & ~covers(footprint, modules.centres[:, None])] = NOT_OBSERVED
    is_unsure, looks_bare = modules.confidence < SURE_CONFIDENCE, _of_partners(bare, known_row)
    looks_bare[is_unsure] |= look(modules.corners[is_unsure]).like_ground
    return Matched(modules, found_row, known_row, keeps_shape, presence, looks_bare, np.flatnonzero(dropped))
