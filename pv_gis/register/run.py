"""The record of a run: what went in, with which options and models."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .. import __version__
from ..modelfile import checksum
from ..options import DetectOptions, InspectOptions
from ..raster.source import Raster

CONDITIONS = ("site", "client", "inspector", "survey_time", "camera", "wind", "air_temperature", "module_watts")


def _as_json(value: Any) -> str:
    # File names only: the GeoPackage goes to clients, and folders tell of other clients and of user names.
    return json.dumps(value, ensure_ascii=False, default=lambda path: path.name)


def describe_run(options: DetectOptions, thermal: Sequence[Raster], models: Mapping[str, Path]) -> dict[str, Any]:
    """The row of `runs`, but for its warnings."""
    values = asdict(options)
    inputs = {name: values.get(name) for name in ("thermal", "rgb", "panels", "strings", "area", "previous")}
    # A cluster's address can hold a password, and no resource changes the result.
    settings = {name: value for name, value in values.items() if name not in (*inputs, *CONDITIONS, "scheduler")}
    return {
        "product_version": __version__,
        "job": "inspect" if isinstance(options, InspectOptions) else "detect",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": _as_json({name: value for name, value in inputs.items() if value}),
        "options": _as_json({name: value for name, value in settings.items() if value not in (None, ())}),
        "irradiance": _as_json(values.get("irradiance", ())),
        "gsd_m": max(raster.gsd_m for raster in thermal),
        "models": _as_json({role: {"file": path, "sha256": checksum(path)} for role, path in models.items()}),
        **{name: values.get(name) for name in CONDITIONS},
    }
