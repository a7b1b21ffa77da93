"""`pv-gis train maskrcnn`."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

import numpy as np
import shapely
import torch
from detectron2.data import transforms
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.structures import Boxes, Instances, PolygonMasks
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from safetensors.torch import save

from ..detectors.filters import PX_PER_M, WINDOW_PX, three_channels
from ..detectors.maskrcnn import build_network
from ..files import check_output
from ..jobs import Summary
from ..modelfile import header, write_model
from ..options import TrainMaskRcnnOptions
from ..simulate.scenes import Scene
from ..work import Progress
from .labels import scene_source
from .maskrcnn_weights import not_weights, starting_weights

DEFAULT_STEPS = 2000
# Side of a crop in pixels, and crops a step. A CPU learns most in a minute from many small steps.
BATCHES = {"cpu": (128, 2), "cuda": (320, 4)}
LEARNING_RATE = 2e-4
WARM_UP_SHARE = 0.05
MASKS_A_CROP = 4
# The paper labels the modules at a frame's edge too, but a sliver can't be told from anything else.
MIN_VISIBLE_SHARE = 0.3
AUGMENTATIONS = (
    transforms.RandomRotation([-3.6, 3.6], expand=False),  # 1 % of a turn
    transforms.RandomFlip(),
    transforms.RandomContrast(0.5, 1.5),
    transforms.RandomBrightness(0.6, 1.5),
    transforms.RandomLighting(2),
    transforms.RandomSaturation(0.5, 1.5),
)


@ROI_HEADS_REGISTRY.register()
class FewMasksHeads(StandardROIHeads):
    """Trains the mask head on a few modules of each crop: they are all alike, and it costs most of a step."""

    def _forward_mask(self, features: Any, instances: list[Any]) -> Any:
        # Detectron2 puts the sampled modules first, in random order.
        return super()._forward_mask(features, [sampled[:MASKS_A_CROP] for sampled in instances])


TRAINING_SETTINGS = {
    "MODEL.ROI_HEADS.NAME": FewMasksHeads.__name__,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 48,
    "MODEL.ROI_HEADS.POSITIVE_FRACTION": 0.5,
    "MODEL.RPN.PRE_NMS_TOPK_TRAIN": 300,
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 150,
}


def augmented_example(scene: Scene, crop_px: int) -> dict[str, Any]:
    """A random crop of a scene with the paper's augmentation, as Detectron2 takes it."""
    image, valid, corners = scene.image, scene.valid, scene.corners
    columns, rows = corners.mean(axis=1).astype(int).clip(0, len(valid) - 1).T
    corners = corners[valid[rows, columns]]
    sample = transforms.AugInput(three_channels(image, valid))
    crop = transforms.RandomCrop("absolute", (crop_px, crop_px))
    moves = transforms.AugmentationList([*AUGMENTATIONS, crop])(sample)
    outlines = shapely.polygons(moves.apply_coords(corners.reshape(-1, 2).copy()).reshape(-1, 4, 2))
    visible = shapely.clip_by_rect(outlines, 0, 0, crop_px, crop_px)
    visible = visible[shapely.area(visible) > MIN_VISIBLE_SHARE * shapely.area(outlines)]
    instances = Instances(
        (crop_px, crop_px),
        gt_boxes=Boxes(torch.tensor(shapely.bounds(visible))),
        gt_classes=torch.zeros(len(visible), dtype=torch.int64),
        gt_masks=PolygonMasks([[shapely.get_coordinates(outline).ravel()] for outline in visible]),
    )
    return {"image": torch.from_numpy(sample.image.copy()).permute(2, 0, 1), "instances": instances}


def starting_network(source: str) -> tuple[Any, str]:
    """The network with the weights that `--weights` names, and their lineage."""
    weights, lineage = starting_weights(source)
    network = build_network(lineage, TRAINING_SETTINGS)
    # COCO's last layers are for 80 classes, and an ImageNet model has no heads at all: those start afresh.
    wanted = network.state_dict()
    fitting = {name: weights[name] for name in wanted if name in weights and weights[name].shape == wanted[name].shape}
    if any(name not in fitting for name in wanted if name.startswith("backbone.bottom_up") and name.endswith("weight")):
        raise not_weights(source)
    network.load_state_dict(fitting, strict=False)
    return network.train(), lineage


def _schedule(options: TrainMaskRcnnOptions) -> Iterator[float]:
    """Before each step, the share of the training that is done. Of steps and minutes, the first to run out counts."""
    steps = options.steps or (math.inf if options.minutes else DEFAULT_STEPS)
    seconds, start = 60 * (options.minutes or math.inf), time.monotonic()
    return takewhile(
        lambda done: done < 1, (max(step / steps, (time.monotonic() - start) / seconds) for step in count())
    )


def train_maskrcnn(options: TrainMaskRcnnOptions, progress: Progress) -> Summary:
    check_output(options.output, options.inputs())
    draw_scene = scene_source(options)
    seed_all_rng(options.seed)
    rng = np.random.default_rng(options.seed)
    network, lineage = starting_network(options.weights)
    crop_px, crops = BATCHES[network.device.type]
    optimiser = torch.optim.AdamW([part for part in network.parameters() if part.requires_grad], fused=True)
    losses = []
    with EventStorage():
        for done in _schedule(options):
            progress("Training Mask R-CNN", done)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(0.05 + done / WARM_UP_SHARE, 1, 2 - 2 * done)
            scenes = [draw_scene(rng, crop_px + WINDOW_PX // 2, PX_PER_M) for _ in range(crops)]
            loss = sum(network([augmented_example(scene, crop_px) for scene in scenes]).values())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())

    steps = len(losses)
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_model(options.output, save(weights, header("maskrcnn", lineage=lineage, steps=steps, seed=options.seed)))
    tenth = max(steps // 10, 1)
    first, last = float(np.mean(losses[:tenth])), float(np.mean(losses[-tenth:]))
    return Summary(
        [
            f"Trained Mask R-CNN for {steps} steps. The loss went from {first:.2f} to {last:.2f}.",
            f"Use it with --method maskrcnn --model {options.output}",
        ],
        {"steps": steps, "first_loss": first, "last_loss": last},
    )
