"""Detection and inspection, for Python and for the command line."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from geopandas import GeoDataFrame

from .geopackage.access import write_result
from .geopackage.table import tabulate
from .inputs import open_inputs
from .jobs import Summary
from .options import DetectOptions, InspectOptions
from .pipeline import survey
from .register.result import Result
from .summary import summarise
from .work import Progress, silent, start_work

File = str | PathLike[str]


def _run(options: DetectOptions, progress: Progress) -> Result:
    inputs = open_inputs(options)
    with start_work(progress, options.workers, options.scheduler) as work:
        result = survey(inputs, options, work)
    if not options.output:
        return replace(result, panels=tabulate("panels", result.panels).rows.reset_index(drop=True))
    progress("Writing the GeoPackage", 0.0)
    result.run["warnings"] = json.dumps(result.notes, ensure_ascii=False)
    result, notes = write_result(result, options.output, options.previous)
    if isinstance(options, InspectOptions) and options.report:
        from .report import write_report

        write_report(options.output, options.report)
    return replace(result, notes=(*result.notes, *notes))


def _panels(kind: type[DetectOptions], progress: Progress, **options: Any) -> GeoDataFrame:
    result = _run(kind(**options), progress)
    result.panels.attrs["notes"] = list(result.notes)
    return result.panels


def run_survey(options: DetectOptions, progress: Progress) -> Summary:
    return summarise(_run(options, progress), options)


def detect_panels(
    thermal: File | Sequence[File], output: File | None = None, *, progress: Progress = silent, **options: Any
) -> GeoDataFrame:
    """Every module of a thermal orthomosaic, or of several flight blocks, as the `panels` layer.

    With `output` the GeoPackage is written too. `options` are those of `pv-gis detect`, such as `tile_size`.
    What the command would print about the inputs is in the result's `attrs["notes"]`. Bad input raises `PvGisError`.

    >>> detect_panels("sample_data/thermal.tif")["panel_id"][0]
    'T001-1-01'
    """
    return _panels(DetectOptions, progress, thermal=thermal, output=output, **options)


def inspect_plant(
    thermal: File | Sequence[File],
    rgb: File | Sequence[File] | None = None,
    output: File | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> GeoDataFrame:
    """Like `detect_panels`, with each module's temperatures, fault classes and `finding_id`.

    `options` are those of `pv-gis inspect`, such as `irradiance`. The findings are a layer of `output`.
    """
    return _panels(InspectOptions, progress, thermal=thermal, rgb=rgb, output=output, **options)
