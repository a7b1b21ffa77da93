import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import pv_gis  # noqa: F401  (before any test imports OpenCV or pandas; see its first lines)

# isort: split
from flights import FAULTS, WATTS, fly, inspect

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real images, which is not part of the project."""
    folder = Path(os.environ.get("PV_GIS_DATA", ROOT.parent / "shared"))
    if not (folder / "yardstick").is_dir():
        pytest.skip(f"no reference data in {folder}; set PV_GIS_DATA")
    return folder


@pytest.fixture(scope="session")
def june(tmp_path_factory):
    return fly(tmp_path_factory.mktemp("june") / "june.tif", FAULTS)


@pytest.fixture(scope="session")
def next_june(tmp_path_factory):
    """The same faults a year on, in a raster that lies 2 m east and 1 m south."""
    return fly(tmp_path_factory.mktemp("next") / "next.tif", FAULTS, shift_m=(2, -1), seed=2)


@pytest.fixture(scope="session")
def inspected(june):
    inspect(june, june.with_name("plant.gpkg"), irradiance=1000, module_watts=WATTS, survey_time="2024-06-21")
    return june.with_name("plant.gpkg")


@pytest.fixture
def plant(inspected, tmp_path):
    """A register of one survey that nobody has edited yet."""
    return shutil.copy(inspected, tmp_path / "plant.gpkg")


@pytest.fixture
def format_1(tmp_path):
    """An edited register that the first release wrote, beside its two flights. `make_format_1.py` tells how."""
    shutil.unpack_archive(ROOT / "tests" / "register" / "format_1.zip", tmp_path / "format 1")
    return tmp_path / "format 1" / "plant.gpkg"
