"""What became of each fault from survey to survey: a pure function of the logs, replayed in the order of flight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..schema import MISSING, NEW, NOT_OBSERVED, PERSISTING, PRESENT, RESOLVED, WORSE
from .rows import Row, parsed
from .sightings import link

# One fault reads this much warmer or cooler from flight to flight, with the wind and where the pixels fall.
WORSE_SHARE, WORSE_K = 0.25, 1.5
# A module stands out from this many times what is usual in its flight block.
STANDS_OUT = 1.5
# Across a change of method, a fault has changed only if its modules' temperature did, by this share of its ΔT.
# Two methods read one peak up to 2 K apart, with how finely they sample it.
REAL_CHANGE_SHARE, REAL_CHANGE_K = 0.5, 2.5
# A string carries one current, so a few modules under glint don't hide that it is back.
SEEN_SHARE = 0.8
EXCESS = ("spot_excess", "area_excess")
THERMAL_EVIDENCE = ("delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c", "thermal_class", "thermal_cause")


@dataclass(frozen=True)
class Track:
    """One fault through the surveys. `latest` is its last sighting, with all the modules that it still has."""

    latest: Row
    sightings: tuple[Row, ...]
    history: str
    resolved_earlier: bool = False


@dataclass(frozen=True)
class _View:
    """One survey's observations by `module_key`, and what it was judged with."""

    modules: dict[int, Row]
    thermal_method: tuple
    rgb_method: object

    def seen_well(self, key: int) -> bool:
        return bool(self.modules.get(key, {}).get("good_view"))

    def healthy(self, key: int) -> bool:
        return self.seen_well(key) and self.modules[key]["thermal_class"] == "normal"


def _mostly(conditions: Iterable[bool]) -> bool:
    held = list(conditions)
    return sum(held) >= SEEN_SHARE * len(held)


def _looks_the_same(key: int, then: _View, now: _View) -> bool:
    """Tell whether a module stands out alike in two surveys, whichever side of a threshold each put it."""
    both = [view.modules.get(key, {}) for view in (then, now)]
    if any(row.get(name) is None for row in both for name in (*EXCESS, "usual_excess")):
        return False
    if any(max(row[name] for name in EXCESS) <= STANDS_OUT * row["usual_excess"] for row in both):
        return False
    # Rasters without temperatures each have their own scale.
    in_kelvin = all(row["t_mean_c"] is not None for row in both)
    old, new = ([row[name] / (1 if in_kelvin else max(row["usual_excess"], 1e-6)) for name in EXCESS] for row in both)
    return max(abs(a - b) for a, b in zip(old, new, strict=True)) < WORSE_SHARE * max(*old, *new)


def _is_unchanged(sighting: Row, then: _View, now: _View) -> bool:
    return _mostly(_looks_the_same(key, then, now) for key in sighting["members"])


def _has_warmed(key: int, sighting: Row, then: _View, now: _View) -> bool:
    """Tell whether a module's hottest point has risen against its flight block, which no method's choices affect."""
    both = [view.modules.get(key, {}) for view in (then, now)]
    if any(row.get(name) is None for row in both for name in ("t_max_c", "usual_t_c")):
        return False
    old_k, new_k = (row["t_max_c"] - row["usual_t_c"] for row in both)
    return new_k - old_k > max(REAL_CHANGE_K, REAL_CHANGE_SHARE * (sighting["delta_t_k"] or 0))


def is_warmer(then: Row, now: Row) -> bool:
    """Compare by normalised ΔT, or by measured ΔT if neither survey has its irradiance."""
    neither = then["delta_t_norm_k"] is None and now["delta_t_norm_k"] is None
    old_k, new_k = (row["delta_t_k" if neither else "delta_t_norm_k"] for row in (then, now))
    return old_k is not None and new_k is not None and new_k - old_k > max(WORSE_K, WORSE_SHARE * old_k)


def loses_more(then: Row, now: Row) -> bool:
    """Compare `loss_share`. One warm substring can pass for a faint spot, so from a spot it takes two."""
    # Without temperatures, a faint pattern too easily reads as another.
    return now["delta_t_k"] is not None and now["loss_share"] > max(then["loss_share"], WORSE_SHARE) + WORSE_SHARE


def _is_worse(earlier: Row, sighting: Row, then: _View, now: _View) -> bool:
    def is_real(key: int) -> bool:
        return then.thermal_method == now.thermal_method or _has_warmed(key, earlier, then, now)

    joined = set(sighting["members"]).difference(earlier["members"])
    gained = [key for key in joined if then.healthy(key) and not _looks_the_same(key, then, now) and is_real(key)]
    has_spread = len(gained) > WORSE_SHARE * len(earlier["members"])
    turned_warm = earlier["source"] == "rgb" and sighting["source"] != "rgb"
    is_graver = turned_warm or is_warmer(earlier, sighting) or loses_more(earlier, sighting)
    return has_spread or (is_graver and any(map(is_real, earlier["members"])))


def _thermal_state(sighting: Row, then: _View, now: _View) -> str:
    if not _mostly(now.healthy(key) for key in sighting["members"]):
        return NOT_OBSERVED
    if _is_unchanged(sighting, then, now):
        return PERSISTING
    # Another method may merely have stopped listing it.
    has_cooled = _mostly(_has_warmed(key, sighting, then=now, now=then) for key in sighting["members"])
    return RESOLVED if has_cooled or then.thermal_method == now.thermal_method else NOT_OBSERVED


def _looks_sound_in_rgb(sighting: Row, now: _View) -> bool:
    rows = [now.modules.get(key, {}) for key in sighting["members"]]
    return now.rgb_method == sighting["rgb_method"] and _mostly(
        row.get("fault_class") == "good" and sighting["fault_class"] not in (row["rgb_unchecked"] or "").split(", ")
        for row in rows
    )


def _not_listed(track: Track, then: _View, now: _View) -> Track:
    """Judge what a survey says of an open fault that it doesn't list. Each sensor can clear only what it showed."""
    latest = track.latest
    if latest["detected_class"] == MISSING:
        is_back = _mostly(now.modules.get(key, {}).get("presence") == PRESENT for key in latest["members"])
        return replace(track, history=RESOLVED if is_back else NOT_OBSERVED)
    history = RESOLVED if latest["source"] == "rgb" else _thermal_state(latest, then, now)
    if history == RESOLVED and latest["fault_class"] and not _looks_sound_in_rgb(latest, now):
        visible = dict.fromkeys(THERMAL_EVIDENCE) | {"source": "rgb", "detected_class": latest["fault_class"]}
        return replace(track, latest=latest | visible, history=NOT_OBSERVED)
    return replace(track, history=history)


def _continued(track: Track, sighting: Row, now: _View) -> Row:
    """Add to a sighting what its survey had no view of: the rest of a string, or damage that shows in RGB."""
    earlier = track.latest
    unseen = [key for key in earlier["members"] if not now.seen_well(key)]
    latest = sighting | {"members": list(dict.fromkeys([*sighting["members"], *unseen]))}
    if earlier["fault_class"] and not sighting["fault_class"] and not _looks_sound_in_rgb(earlier, now):
        visible = ("fault_class", "fault_confidence", "rgb_picture", "rgb_method")
        latest |= {name: earlier[name] for name in visible} | {"source": "both"}
    return latest


def _advance(tracks: list[Track], sightings: list[Row], views: dict[int, _View], survey: int) -> list[Track]:
    """Update the tracks that were open before a survey, and start those of its new sightings."""
    now, before = views[survey], [view for number, view in views.items() if number != survey]
    links, after = link([track.latest for track in tracks], sightings), []
    for position, sighting in enumerate(sightings):
        if position in links.closest:
            earlier = tracks[links.closest[position]].latest
            history = WORSE if _is_worse(earlier, sighting, views[earlier["survey"]], now) else PERSISTING
        else:
            was_there = before and sighting["source"] == "thermal" and _is_unchanged(sighting, before[-1], now)
            history = PERSISTING if was_there else NEW
        if position in links.heirs:
            track = tracks[links.heirs[position]]
            after.append(Track(_continued(track, sighting, now), (*track.sightings, sighting), history))
        else:
            after.append(Track(sighting, (sighting,), history))
    for position in sorted(set(range(len(tracks))) - set(links.heirs.values())):
        track = tracks[position]
        is_absorbed = position in links.related and _mostly(key in now.modules for key in track.latest["members"])
        if not is_absorbed:
            after.append(_not_listed(track, views[track.latest["survey"]], now))
    return after


def replay(last_runs: dict[int, Row], runs: list[Row], sightings: list[Row], observations: list[Row]) -> list[Track]:
    """Follow every fault through the surveys of `last_runs`. Those that another finding absorbed are left out.

    Each sighting needs a `loss_share`, and `observations` all rows of the sightings' modules.
    """
    modules: dict[int, dict[int, Row]] = defaultdict(dict)
    listed: dict[int, list[Row]] = defaultdict(list)
    checksums: dict[int, dict[str, str]] = defaultdict(dict)
    for row in observations:
        modules[row["survey"]][row["module_key"]] = row
    for run in runs:
        checksums[run["survey"]] |= {role: model["sha256"] for role, model in parsed(run["models"], {}).items()}
    for sighting in sightings:
        listed[sighting["survey"]].append(sighting | {"rgb_method": checksums[sighting["survey"]].get("faults")})

    views: dict[int, _View] = {}
    tracks: list[Track] = []
    for survey, run in last_runs.items():
        rgb_method = checksums[survey].pop("faults", None)
        views[survey] = _View(modules[survey], (run["product_version"], checksums[survey]), rgb_method)
        closed = [replace(track, resolved_earlier=True) for track in tracks if track.history == RESOLVED]
        still_open = [track for track in tracks if track.history != RESOLVED]
        tracks = closed + _advance(still_open, listed[survey], views, survey)
    return tracks
