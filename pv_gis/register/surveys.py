"""Runs and surveys: which flight a run belongs to, the flights' order, and the settings that stay."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import LayerError, OptionError
from ..modelfile import checksum
from ..options import DetectOptions, InspectOptions, flight_time
from ..schema import FLIGHT_SETTINGS, FORMAT_VERSION, PLANT_SETTINGS
from ..thermal.standard import parse_standard
from .rows import Row, changed, parsed, remember

Checksums = Sequence[Sequence[str]]  # for each raster, all those by which it may be known
SETTINGS = (*PLANT_SETTINGS, *FLIGHT_SETTINGS, "irradiance")


@dataclass(frozen=True)
class Survey:
    """The survey that a run belongs to."""

    number: int
    known: list[int]  # the register's surveys of this flight: none if it is new, several if this run joins blocks
    earlier: list[int]  # those flown before it
    later: list[int]

    @property
    def is_latest(self) -> bool:
        return not self.later


def _date(run: Row) -> datetime | None:
    try:
        return flight_time(run.get("survey_time") or "")
    except OptionError:  # Format 1 took any text.
        return None


def last_runs(runs: list[Row]) -> dict[int, Row]:
    """Map each survey to its last run, the oldest flight first. An undated one follows those entered before it."""
    last = {run["survey"]: run for run in runs if run["survey"]}
    rank, newest = {}, datetime.min
    for survey in sorted(last):
        flown = _date(last[survey]) or newest
        rank[survey], newest = (flown, survey), max(newest, flown)
    return {survey: last[survey] for survey in sorted(last, key=rank.__getitem__)}


def checksums(run: Row) -> list[str]:
    return str(run["flight"] or "").split()


def _runs_of(runs: list[Row], rasters: Checksums) -> list[Row]:
    """List the runs that had any of these rasters."""
    wanted = {word for words in rasters for word in words}
    return [run for run in runs if not wanted.isdisjoint(checksums(run))]


def irradiance_of(run: Row) -> list[float]:
    """Read a run's irradiance: one value for all thermal rasters, or one for each. A person may type `850, 790`."""
    values = parsed(f"[{str(run['irradiance'] or '').strip('[] ')}]", [None])
    if not all(isinstance(value, int | float) and value > 0 for value in values):
        raise OptionError(f"The irradiance {run['irradiance']!r} is not a list of W/m².")
    return list(InspectOptions(thermal=(Path(),), irradiance=tuple(values)).irradiance)


def identify(runs: list[Row], rasters: Checksums, survey_time: str | None, path: Path) -> Survey:
    """Find a run's survey by the checksums of its rasters or by its time. The same pixels at a new time correct it."""
    last, time = last_runs(runs), _date({"survey_time": survey_time})
    same_pixels = {run["survey"] for run in _runs_of(runs, rasters) if run["survey"]}
    known = sorted(same_pixels | {survey for survey, run in last.items() if time and _date(run) == time})
    dated = {_date(last[survey]): last[survey]["survey_time"] for survey in known if _date(last[survey])}
    if len(dated) > 1:
        raise OptionError(
            f"This run would make one survey of those that {path} has for {' and '.join(dated.values())}. Check the "
            "rasters and --survey-time, or correct `survey_time` in the table `runs`."
        )
    number = known[0] if known else max(last, default=0) + 1
    others = [run for run in runs if run["survey"] not in known]
    survey_time = survey_time or next(iter(dated.values()), None)
    order = list(last_runs([*others, {"survey": number, "survey_time": survey_time}]))
    return Survey(number, known, order[: order.index(number)], order[order.index(number) + 1 :])


def _check_correction(run: Row, name: str, path: Path) -> None:
    try:
        if name == "irradiance":
            if len(irradiance_of(run)) not in (0, 1, len(checksums(run))):
                raise OptionError("It needs one value, or one for each thermal raster.")
        elif name != "standard":
            InspectOptions(thermal=(Path(),), **{name: run[name]})
        elif run[name]:
            parse_standard(run[name], Path(name))
    except OptionError as error:
        raise LayerError(f"Correct `{name}` of run {run['run_id']} in the table `runs` of {path}. {error}") from error


def with_corrections(runs: list[Row], path: Path) -> list[Row]:
    """Pass each setting that a person corrected in a run on to the later runs of the plant or the flight."""
    corrected: list[Row] = [run | {"baseline": {}} for run in runs]
    for position, run in enumerate(runs):
        for name in changed(run, run["baseline"].keys() & SETTINGS):
            _check_correction(run, name, path)
            # A list of irradiances is for the rasters of one run.
            scope = "flight" if name == "irradiance" else "survey"
            for later in corrected[position:]:
                if name in PLANT_SETTINGS or later[scope] == run[scope]:
                    later[name] = run[name]
    for run in corrected:
        remember(run, SETTINGS)
    return corrected


def standing_settings(runs: list[Row], survey: Survey, thermal: Sequence[Path], rasters: Checksums) -> Row:
    """Collect the settings that hold for a run unless it is given others."""
    of_flight = [run for run in runs if run["survey"] in survey.known]
    settings = {name: runs[-1][name] if runs else None for name in PLANT_SETTINGS}
    for last in last_runs(of_flight).values():
        settings |= {name: last[name] for name in FLIGHT_SETTINGS if last[name] is not None}
    irradiance = [_standing_irradiance(of_flight, *raster) for raster in zip(thermal, rasters, strict=True)]
    if None in irradiance:
        return settings
    return settings | {"irradiance": tuple(irradiance[:1] if len(set(irradiance)) == 1 else irradiance)}


def _standing_irradiance(of_flight: list[Row], raster: Path, words: Sequence[str]) -> float | None:
    """Look up that of the last run of this raster, or else the last that was given for a whole run of the flight."""
    own = _runs_of(of_flight, [words])
    for run in reversed(own or of_flight):
        values = irradiance_of(run)
        if len(values) == 1:
            return values[0]
        # Format 1 sorted its checksums, so only the files' names tell their order.
        names = checksums(run) if run["format_version"] > 1 else parsed(run["inputs"], {}).get("thermal", [])
        for name, value in zip(names, values, strict=False):
            if name in (*words, raster.name):
                return value
    return None


def standing_unit(runs: list[Row], rasters: Checksums) -> str | None:
    """Look up the --unit that the last run of these pixels had."""
    own = _runs_of(runs, rasters)
    return parsed(own[-1]["options"], {}).get("unit") if own else None


def _as_json(value: Any) -> str:
    # File names only: the GeoPackage goes to clients, and folders tell of other clients and of user names.
    return json.dumps(value, ensure_ascii=False, default=lambda path: path.name)


def describe_run(options: DetectOptions, models: Mapping[str, Path], runs: list[Row], standing: Row) -> Row:
    """Start the row of `runs`: inputs, options and models, and the `standing` settings where none were given."""
    values = asdict(options)
    inputs = {name: values.get(name) for name in ("thermal", "rgb", "panels", "strings", "area", "previous")}
    # A cluster's address can hold a password, and no resource changes the result.
    settings = {name: value for name, value in values.items() if name not in (*inputs, *SETTINGS, "scheduler")}
    lasting = (*PLANT_SETTINGS, *FLIGHT_SETTINGS) if isinstance(options, InspectOptions) else PLANT_SETTINGS
    return {
        "run_id": 1 + max((run["run_id"] or 0 for run in runs), default=0),
        "format_version": FORMAT_VERSION,
        "product_version": __version__,
        "job": "inspect" if isinstance(options, InspectOptions) else "detect",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": _as_json({name: value for name, value in inputs.items() if value}),
        "options": _as_json({name: value for name, value in settings.items() if value not in (None, ())}),
        "models": _as_json({role: {"file": path, "sha256": checksum(path)} for role, path in models.items()}),
        "irradiance": _as_json(values.get("irradiance") or standing.get("irradiance", ())),
        **{name: standing.get(name) if values.get(name) is None else values[name] for name in lasting},
    }
