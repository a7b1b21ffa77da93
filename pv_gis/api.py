"""Detection and inspection, for Python and for the command line."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from geopandas import GeoDataFrame

from .geopackage.access import read_layer
from .geopackage.settling import Settled
from .inputs import open_inputs
from .jobs import Summary
from .options import DetectOptions, InspectOptions
from .pipeline import run_pipeline
from .summary import history_notes, summarise
from .work import Progress, silent, start_work

File = str | PathLike[str]


def _run(options: DetectOptions, output: Path, progress: Progress) -> tuple[Settled, list[str]]:
    inputs = open_inputs(options, output)
    with start_work(progress, options.workers, options.scheduler) as work:
        settled, notes = run_pipeline(inputs, options, output, work)
    if isinstance(options, InspectOptions) and options.report:
        from .report import write_report

        write_report(output, options.report)
    return settled, notes


def _panels(kind: type[DetectOptions], progress: Progress, **values: Any) -> GeoDataFrame:
    options = kind(**values)
    with tempfile.TemporaryDirectory() as folder:
        output = options.output or Path(folder, "plant.gpkg")
        settled, notes = _run(options, output, progress)
        panels = read_layer(output, "panels")
    panels.attrs["notes"] = [*notes, *history_notes(settled)]
    return panels


def run_survey(options: DetectOptions, progress: Progress) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        return summarise(*_run(options, options.output or Path(folder, "plant.gpkg"), progress), options)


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
