"""What a run produces: the layers of the GeoPackage, and what to tell the user."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True)
class Result:
    """The layers are in the thermal raster's CRS. A column that a run doesn't fill may be absent."""

    panels: GeoDataFrame
    tables: GeoDataFrame
    findings: GeoDataFrame | None  # None after `detect`, which doesn't look for any
    run: dict[str, Any]  # the row of `runs`
    notes: tuple[str, ...] = ()  # sentences for the summary, also stored as the run's warnings
    continues: bool = False  # the ids are those of the earlier file: --previous if given, else the output
    same_flight: bool = False  # that file's last survey is this very flight
