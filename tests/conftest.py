import os
from pathlib import Path

import pytest
from hypothesis import settings

import pv_gis  # noqa: F401  (before any test imports OpenCV or pandas; see its first lines)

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
