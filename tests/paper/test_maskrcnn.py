"""Mask R-CNN through real Detectron2. No test downloads anything."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import shapely
import timm
import torch
from safetensors.torch import load_file, save_file

from pv_gis.cli import main
from pv_gis.detectors import maskrcnn
from pv_gis.errors import ModelError
from pv_gis.evaluate import score
from pv_gis.geometry.modules import outlines
from pv_gis.raster.source import open_thermal
from pv_gis.raster.tiles import Tile, patch_around, read_tile
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.scenes import Scene
from pv_gis.training.maskrcnn import augmented_example, starting_network
from pv_gis.training.maskrcnn_weights import starting_weights

TRAINED_LAYER = "roi_heads.mask_head.predictor.bias"


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """timm's ResNet-50 with random weights, and its file."""
    torch.manual_seed(0)
    network = timm.create_model("resnet50").eval()
    for name, tensor in network.state_dict().items():
        if name.endswith(("bn3.weight", "running_mean")):
            tensor.uniform_(0.1, 0.3)
    path = tmp_path_factory.mktemp("resnet") / "resnet50.safetensors"
    save_file(network.state_dict(), path)
    yield network, path
    path.unlink()


@pytest.fixture(scope="module")
def trained(resnet, labelled):
    model = resnet[1].with_name("maskrcnn.safetensors")
    data = [str(labelled.raster), str(labelled.labels)]
    assert main(["train", "maskrcnn", *data, "--weights", str(resnet[1]), "--steps", "3", "-o", str(model)]) == 0
    yield model
    model.unlink()


def test_timms_resnet_computes_the_same_inside_detectron2(resnet):
    image = torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        features = starting_network(str(resnet[1]))[0].cpu().backbone.bottom_up(image)["res5"]
        torch.testing.assert_close(features, resnet[0].forward_features(image), atol=1e-3, rtol=1e-3)


def test_a_few_steps_give_a_model_that_detects_and_can_be_trained_on(trained, labelled, monkeypatch):
    weights = load_file(trained)
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert weights[TRAINED_LAYER].abs().item() > 0  # Detectron2 starts it at zero
    assert starting_weights(str(trained))[1] == "imagenet"

    monkeypatch.setitem(maskrcnn.SETTINGS, "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.0)
    monkeypatch.setitem(maskrcnn.SETTINGS, "MODEL.RPN.POST_NMS_TOPK_TEST", 20)
    centre = labelled.plant.corners[30].mean(axis=0)
    patch = patch_around([*centre, *centre], 16)
    detector, tile = maskrcnn.load(trained), read_tile(open_thermal([labelled.raster])[0], patch)
    found = detector.detect(tile).modules
    assert len(found)
    assert shapely.contains_xy(shapely.box(*patch.bounds), found.centres).all()
    assert detector.judge(tile, labelled.plant.corners[30:31]) > 0.5


def test_a_module_is_found_once_wherever_the_windows_fall(monkeypatch):
    centres = np.array([[100, 50], [319, 60], [322, 100], [640, 322], [30, 340]])
    truth = outlines(centres, np.tile(np.diag([16, 30]), (5, 1, 1)))
    values = np.zeros((400, 700), "f4")
    for (left, top), (right, bottom) in truth[:, [0, 2]].astype(int):
        values[top:bottom, left:right] = 1

    def bright_boxes(self, channels):
        from scipy import ndimage

        slices = ndimage.find_objects(ndimage.label(channels[..., 0] > 160)[0])
        boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in slices], float).reshape(-1, 4)
        return maskrcnn.mask_outlines(np.ones((len(boxes), 28, 28), bool), boxes), np.ones(len(boxes))

    monkeypatch.setattr(maskrcnn.MaskRcnn, "_predict", bright_boxes)
    tile = Tile(values, np.ones(values.shape, bool), 16, (500, 900))
    found = maskrcnn.load(Path("unused")).detect(tile).modules.corners
    result = score(shapely.polygons(found), shapely.polygons(tile.to_metres(truth)))
    assert (result.f1, result.iou) == (1, pytest.approx(1, abs=0.08))


def test_masks_stay_on_their_modules_through_the_augmentation():
    corners = outlines(np.array([[70, 85]]), np.diag([20, 40])[None] @ rotation(0.5))
    y, x = np.indices((160, 160)) + 0.5
    image = shapely.contains_xy(shapely.Polygon(corners[0]), x, y).astype("f4")
    for _ in range(10):
        example = augmented_example(Scene(image, np.ones(image.shape, bool), corners), 128)
        grey, [[outline]] = example["image"][0].numpy(), example["instances"].gt_masks.polygons
        drawn = shapely.contains_xy(shapely.Polygon(outline.reshape(-1, 2)), x[:128, :128], y[:128, :128])
        bright = grey > (np.median(grey[drawn]) + np.median(grey)) / 2
        assert (bright & drawn).sum() / (bright | drawn).sum() > 0.85


def test_detectron2s_coco_checkpoint_loads_without_its_80_classes(trained, tmp_path, monkeypatch):
    arrays = {name: tensor.numpy() for name, tensor in load_file(trained).items()} | {TRAINED_LAYER: np.ones(80, "f4")}
    checkpoint = tmp_path / "model_final.pkl"
    checkpoint.write_bytes(pickle.dumps({"model": arrays, "__author__": "Detectron2 Model Zoo"}, protocol=3))
    monkeypatch.setattr("pv_gis.training.maskrcnn_weights._fetch_coco", lambda: checkpoint)
    network, lineage = starting_network("coco")
    checkpoint.unlink()
    loaded, kept = network.cpu().state_dict(), "roi_heads.box_head.fc2.weight"
    assert (lineage, loaded[TRAINED_LAYER].tolist()) == ("coco", [0])
    np.testing.assert_array_equal(loaded[kept], arrays[kept])


def test_a_checkpoint_that_holds_more_than_arrays_is_refused(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"model": {"weight": Path("anything")}}))
    with pytest.raises(ModelError, match=r"model\.pkl"):
        starting_weights(str(tmp_path / "model.pkl"))


def test_a_failed_download_names_the_other_weights(monkeypatch):
    def offline():
        raise OSError("no route")

    monkeypatch.setattr("pv_gis.training.maskrcnn_weights._fetch_coco", offline)
    with pytest.raises(ModelError, match="--weights imagenet"):
        starting_weights("coco")


def test_without_a_usable_model_it_says_how_to_get_one(labelled, resnet, tmp_path, capsys):
    for model in ([], ["--model", str(resnet[1])], ["--model", str(labelled.labels)]):
        arguments = ["detect", str(labelled.raster), "--method", "maskrcnn", *model, "-o", str(tmp_path / "out.gpkg")]
        assert main(arguments) == 2
        assert "pv-gis train maskrcnn" in capsys.readouterr().err
