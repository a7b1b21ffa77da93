"""A run from end to end.

raster → detect → grid → join blocks → merge with the register → thermal, visual → findings → GeoPackage
"""

from __future__ import annotations

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .flight import Flight, map_flight
from .geopackage.access import read_stored, register_to_continue
from .geopackage.recording import OvertakenError, record_run
from .geopackage.settling import Settled
from .inputs import Inputs
from .merging import merge_flight
from .options import DetectOptions, InspectOptions
from .register.result import Merged, Result, Stored
from .register.surveys import describe_run, standing_settings
from .thermal.standard import load_standard
from .work import Work

# How often a run measures again because another one, or a person, changed the layout meanwhile.
ATTEMPTS = 8


def _inspected(
    merged: Merged, inputs: Inputs, flight: Flight, stored: Stored, options: InspectOptions, work: Work
) -> Result:
    """Add the inspection, made with the settings that the run has from the options or from the register."""
    from .inspection import inspect_modules  # Imported here, so that `detect` doesn't wait for it.

    run = merged.result.run
    with tempfile.TemporaryDirectory() as folder:
        standard = options.standard
        if run["standard"] and not standard:
            standard = Path(folder, "standard.toml")
            standard.write_text(run["standard"], encoding="utf-8")
        run |= {"survey": stored.survey.number, "standard": load_standard(standard).text}
        irradiance = json.loads(run["irradiance"])
        options = replace(options, standard=standard, irradiance=irradiance, module_watts=run["module_watts"])
        return inspect_modules(merged, inputs, flight.blocks, stored, options, work)


def _attempt(
    inputs: Inputs, flight: Flight, options: DetectOptions, output: Path, work: Work
) -> tuple[Settled, list[str]]:
    source = register_to_continue(output, options.previous)
    stored = read_stored(source, flight.frame.crs, flight.checksums, getattr(options, "survey_time", None))
    standing = standing_settings(stored.runs, stored.survey, options.thermal, flight.checksums)
    run = describe_run(replace(options, unit=flight.unit), inputs.models, stored.runs, standing)
    run["flight"] = " ".join(checksums[0] for checksums in flight.checksums)
    run["gsd_m"] = max(raster.gsd_m for raster in inputs.thermal)

    merged = merge_flight(flight, stored, run, options, work)
    result = merged.result
    if isinstance(options, InspectOptions):
        result = _inspected(merged, inputs, flight, stored, options, work)
    del merged  # Its modules take much memory, and writing needs them no more.
    notes = list(dict.fromkeys(result.notes))
    result.run["warnings"] = json.dumps(notes, ensure_ascii=False)
    work.progress("Writing the GeoPackage", 0.0)
    return record_run(output, stored, result), notes


def run_pipeline(inputs: Inputs, options: DetectOptions, output: Path, work: Work) -> tuple[Settled, list[str]]:
    """Run `detect`, or with `InspectOptions` `inspect`, into `output`. Returns the register and the run's remarks."""
    flight = map_flight(inputs, options, work)
    for _ in range(ATTEMPTS - 1):
        with suppress(OvertakenError):
            return _attempt(inputs, flight, options, output, work)
    return _attempt(inputs, flight, options, output, work)
