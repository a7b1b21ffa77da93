import ast
import configparser
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import geopandas as gpd
import pytest

import pv_gis
from qgis_plugin.build_zip import ROOT, build_zip

SHARED_WITH_QGIS = ("__init__", "errors", "jobs", "options")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return build_zip(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def unpacked(archive):
    shutil.unpack_archive(archive, archive.parent)
    return archive.parent / "pv_inspection"


def test_zip_meets_the_plugin_repositorys_rules(archive, unpacked):
    names = [Path(name) for name in ZipFile(archive).namelist()]
    assert archive.stat().st_size < 25_000_000
    assert {name.parts[0] for name in names} == {"pv_inspection"}
    assert not [name for name in names if name.suffix in (".pyc", ".so", ".dll", ".exe", ".pyd")]
    assert "GNU GENERAL PUBLIC LICENSE" in (unpacked / "LICENSE").read_text()
    parser = configparser.ConfigParser()
    parser.read(unpacked / "metadata.txt")
    metadata = parser["general"]
    assert metadata["version"] == pv_gis.__version__
    assert (metadata["hasProcessingProvider"], metadata["qgisMaximumVersion"]) == ("yes", "4.99")
    assert (unpacked / metadata["icon"]).is_file()


def test_wheel_holds_the_same_core_as_the_zip(archive, tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT], cwd=tmp_path, check=True)
    wheel = {name for name in ZipFile(next(tmp_path.glob("*.whl"))).namelist() if name.startswith("pv_gis/")}
    core = {name.partition("/core/")[2] for name in ZipFile(archive).namelist() if "/core/pv_gis/" in name}
    assert wheel == core
    assert "pv_gis/models/net.onnx" in wheel


def test_zip_is_clean_under_bandit(unpacked):
    done = subprocess.run([sys.executable, "-m", "bandit", "-qr", unpacked], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_what_qgis_loads_needs_only_qgis_and_python_39(unpacked):
    # conda_forge.py is only ever run as a child process.
    files = [path for path in unpacked.glob("*.py") if path.name != "conda_forge.py"]
    imported = set()
    for path in [*files, *(unpacked / "core" / "pv_gis" / f"{name}.py" for name in SHARED_WITH_QGIS)]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"qgis"}


def test_enums_are_scoped_as_qgis_4_requires(qgis):
    assert qgis.scenario("unscoped_enums") == []


def test_zip_alone_takes_an_empty_profile_to_an_inspection(archive, new_qgis, survey, plant, tmp_path):
    profile = tmp_path / "profile é" / "profiles" / "default"
    shutil.unpack_archive(archive, profile / "python" / "plugins")
    assert new_qgis.call("qgis_process", "plugins", "enable", "pv_inspection").returncode == 0
    parameters = {"THERMAL": survey / "thermal.tif", "RGB": survey / "rgb.tif", "OUTPUT": "plant.gpkg"}

    assert "Cancelled" in new_qgis.scenario("cancel_setup")
    assert "pv_gis:setup" in new_qgis.process("pv_gis:inspect", **parameters).stderr

    python = Path(new_qgis.results("pv_gis:setup")["PYTHON"])
    assert profile in python.parents
    # This Python can't see the checkout, so whatever runs in it came from the zip.
    assert subprocess.run([python, "-I", "-c", "import pv_gis"], capture_output=True).returncode == 1

    new_qgis.results("pv_gis:inspect", REPORT="report.html", **parameters)
    panels, truth = gpd.read_file(tmp_path / "plant.gpkg", layer="panels"), gpd.read_file(survey / "truth.gpkg")
    assert panels.crs.to_epsg() == 32633
    assert len(panels) == len(plant.corners)
    assert truth.centroid.distance(panels.centroid.union_all()).max() < 0.1

    refused = new_qgis.process("pv_gis:train_net", OUTPUT="net.onnx")
    assert refused.returncode == 2
    assert "Set up" in refused.stderr


def test_setup_refuses_an_environment_without_the_packages(qgis, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    done = qgis.process("pv_gis:setup", ENVIRONMENT="bare")
    assert done.returncode == 2
    assert "No module named 'cv2'" in done.stderr
