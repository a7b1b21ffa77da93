import pytest
from registers import survey

from pv_gis.geopackage.access import write_result


@pytest.fixture
def plant(tmp_path):
    """An inspected plant that nobody has edited yet."""
    path = tmp_path / "plant.gpkg"
    write_result(survey(), path)
    return path
