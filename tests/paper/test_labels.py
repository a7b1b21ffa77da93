"""Labelled rasters and COCO files as training scenes."""

import json

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from pv_gis.cli import main
from pv_gis.options import TrainDetectorOptions
from pv_gis.training.labels import labelled_scenes, scene_source

QUAD = np.array([[40, 30], [70, 40], [55, 85], [25, 75]])


def warm_quad():
    """A picture of one module."""
    y, x = np.indices((120, 160)) + 0.5
    return shapely.contains_xy(shapely.Polygon(QUAD), x, y)


def write_coco(folder, **annotation):
    grain = np.random.default_rng(0).integers(50, 60, (120, 160))
    cv2.imwrite(str(folder / "frame.png"), (grain + 150 * warm_quad()).astype(np.uint8))
    images = [{"id": 7, "file_name": "frame.png", "width": 160, "height": 120}]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": [{"image_id": 7, **annotation}]}))
    return folder / "coco.json"


def source(*data, **options):
    return scene_source(TrainDetectorOptions(output="model", data=data, **options))


def run_lengths():
    encoded = coco_mask.encode(np.asfortranarray(warm_quad().astype(np.uint8)))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


@pytest.mark.parametrize("segmentation", [[QUAD.ravel().tolist()], run_lengths()], ids=["polygon", "run lengths"])
def test_coco_outlines_lie_on_their_modules_at_any_angle(tmp_path, segmentation):
    [frame] = source(write_coco(tmp_path, segmentation=segmentation), gsd=0.04).rasters
    for angle_deg in (0, 33, 200):
        scene = frame.scene(frame.centres[0], angle_deg, 64, 16)
        image, [corners] = scene.image, scene.corners
        warm = np.argwhere(image > 130)[:, ::-1] + 0.5
        assert warm.mean(axis=0) == pytest.approx(corners.mean(axis=0), abs=0.25)
        assert shapely.contains_xy(shapely.Polygon(corners), warm).mean() > 0.96
        assert len(warm) == pytest.approx(shapely.Polygon(corners).area, rel=0.12)


@given(seed=st.integers(0, 1000))
def test_a_scene_has_an_outline_on_every_module_and_nowhere_else(labelled, seed):
    scene = source(labelled.raster, labelled.labels)(np.random.default_rng(seed), 96, 16)
    image, valid, corners = scene.image, scene.valid, scene.corners
    y, x = np.indices(image.shape) + 0.5
    drawn = shapely.contains_xy(shapely.union_all(shapely.polygons(corners)), x, y)
    between_c = (labelled.plant.look.module_c + labelled.plant.look.ground_c) / 2
    assert ((image > between_c) == drawn)[valid].mean() > 0.95


def test_nothing_outside_the_area_is_learnt(labelled, tmp_path):
    first = labelled.plant.corners[labelled.plant.table == 1]
    area = shapely.multipoints(first.reshape(-1, 2)).convex_hull
    gpd.GeoSeries([area], crs=32633).to_file(tmp_path / "area.gpkg")
    scenes = labelled_scenes(
        TrainDetectorOptions(output="model", data=(labelled.raster, labelled.labels), area=tmp_path / "area.gpkg")
    )
    assert scenes.modules == len(first)
    valid = scenes.rasters[0].scene(first.mean(axis=(0, 1)), 10, 400, 16).valid
    assert valid.sum() / 16**2 == pytest.approx(area.area, rel=0.01)


def test_bad_training_data_is_refused_with_its_cause(labelled, tmp_path, capsys):
    elsewhere = tmp_path / "elsewhere.gpkg"
    gpd.read_file(labelled.labels).translate(500, 0).to_file(elsewhere)
    model = ["-o", tmp_path / "model.json"]
    for arguments, cause in [
        ([labelled.raster, *model], "a raster and then its polygons"),
        ([labelled.raster, elsewhere, *model], "has no module on the images"),
        (["--area", labelled.labels, *model], "none was given"),
        ([tmp_path / "absent.json", *model], "is missing"),
        ([write_coco(tmp_path), "--gsd", 0.04, *model], "not in COCO's format"),
        ([write_coco(tmp_path), "-o", tmp_path / "coco.json"], "would be overwritten"),
        (["-o", tmp_path / "absent" / "model.json"], "no folder"),
    ]:
        assert main(["train", "svm", *map(str, arguments)]) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "model.json").exists()
