from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from pv_gis.simulate.files import truth, write_rgb, write_thermal
from pv_gis.simulate.plant import make_plant


@pytest.fixture(scope="session")
def small_survey(tmp_path_factory):
    """A clean pair of rasters. The thermal one has fill on every side, as an orthomosaic has."""
    folder = tmp_path_factory.mktemp("small_survey")
    plant = make_plant(80, seed=3, angles_deg=(8,), cols=10, fault_share=0.08)
    thermal = write_thermal(plant, folder / "thermal.tif")
    with rasterio.open(thermal, "r+") as file:
        celsius, transform = file.read(1), file.transform
        celsius[:20] = celsius[-35:] = celsius[:, :30] = celsius[:, -12:] = np.nan
        file.write(celsius, 1)
    rgb = write_rgb(plant, folder / "rgb.tif", gsd_m=0.04)
    return SimpleNamespace(thermal=thermal, rgb=rgb, celsius=celsius, transform=transform, truth=truth(plant))
