"""These tests run the real QGIS, always as another process, as ./run starts it."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pv_gis.simulate.files import truth, write_rgb, write_thermal
from pv_gis.simulate.plant import make_plant

RUN = Path(__file__).parents[2] / "run"
SCENARIOS = Path(__file__).with_name("scenarios.py")


class Qgis:
    """QGIS with one profile: that of ./run, unless another folder is given."""

    def __init__(self, folder, profile=None):
        self.folder = folder
        self.variables = {**os.environ, **({"QGIS_CUSTOM_CONFIG_PATH": str(profile)} if profile else {})}
        # To test another QGIS, name a script that runs its arguments in that environment, as ./run does.
        self.launcher = os.environ.get("PV_GIS_TEST_LAUNCHER", RUN)

    def call(self, *command):
        command = [self.launcher, *map(str, command)]
        return subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True, timeout=600)

    def process(self, algorithm, *flags, **parameters):
        listed = {name: value if isinstance(value, list) else [value] for name, value in parameters.items()}
        words = [f"{name}={value}" for name, values in listed.items() for value in values]
        return self.call("qgis_process", "run", algorithm, *flags, "--", *words)

    def results(self, algorithm, **parameters):
        done = self.process(algorithm, "--json", **parameters)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["results"]

    def scenario(self, name, *arguments):
        """What the function of this name in scenarios.py returns."""
        done = self.call("python", SCENARIOS, name, *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def qgis(tmp_path):
    return Qgis(tmp_path)


@pytest.fixture
def new_qgis(tmp_path):
    """QGIS with an empty profile."""
    return Qgis(tmp_path, tmp_path / "profile é")


@pytest.fixture(scope="session")
def plant():
    return make_plant(modules=160, seed=3, tiers=2, cols=20, fault_share=0.06)


@pytest.fixture(scope="session")
def survey(plant, tmp_path_factory):
    """A folder with the plant's thermal.tif, rgb.tif and truth.gpkg."""
    folder = tmp_path_factory.mktemp("plugin") / "vol d'été 光"
    folder.mkdir()
    write_thermal(plant, folder / "thermal.tif")
    write_rgb(plant, folder / "rgb.tif")
    truth(plant).to_file(folder / "truth.gpkg", layer="panels")
    return folder
