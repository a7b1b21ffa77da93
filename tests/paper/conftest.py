from dataclasses import dataclass
from pathlib import Path

import pytest

from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import Plant, make_plant


@dataclass(frozen=True)
class Labelled:
    plant: Plant
    raster: Path
    labels: Path


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A small plant's thermal raster, and its true outlines as a layer."""
    folder, plant = tmp_path_factory.mktemp("labelled"), make_plant(96, seed=3, angles_deg=(20,), tiers=2, cols=12)
    truth(plant).to_file(folder / "labels.gpkg", layer="panels")
    return Labelled(plant, write_thermal(plant, folder / "thermal.tif", gsd_m=0.05), folder / "labels.gpkg")
