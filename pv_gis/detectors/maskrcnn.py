"""The paper's deep method: Detectron2's Mask R-CNN with a ResNet-50 feature pyramid."""

from __future__ import annotations

import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import ModelError
from ..geometry.modules import Modules
from ..geometry.overlaps import best_of_clashing
from ..modelfile import read_header, unusable
from ..raster.tiles import HALO_M, Tile
from . import classical
from .base import Detections
from .filters import PX_PER_M, three_channels

ZOO_MODEL = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x"
MIN_SCORE = 0.2
# A tile can hold thousands of modules, and each costs the mask head a megabyte, so it is taken in windows.
WINDOW_PX = 320
MARGIN_PX = 32
# Two windows may put one centre a little to either side of their border. Both report it, and the surer one stays.
BORDER_PX = 3
MAX_MODULES_A_WINDOW = 600
_loading = threading.Lock()

# What a model keeps from the weights that its training started with.
LINEAGES: dict[str, dict[str, Any]] = {
    "coco": {},
    "imagenet": {
        "MODEL.RESNETS.STRIDE_IN_1X1": False,
        "MODEL.PIXEL_MEAN": [123.675, 116.28, 103.53],
        "MODEL.PIXEL_STD": [58.395, 57.12, 57.375],
    },
}
SETTINGS = {
    "MODEL.ROI_HEADS.NUM_CLASSES": 1,
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": MIN_SCORE,
    # Every module is 1 to 3 m across, so the coarse levels of the pyramid have nothing to propose.
    "MODEL.RPN.IN_FEATURES": ["p2", "p3"],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[22], [36]],
    "MODEL.RPN.PRE_NMS_TOPK_TEST": 4000,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 1500,
    "TEST.DETECTIONS_PER_IMAGE": MAX_MODULES_A_WINDOW,
}


def _halve_precision(network: Any) -> None:
    """Run the convolutions in bfloat16. Boxes and losses stay in float32, which Detectron2's CPU operators need."""
    import torch

    def wrap(forward: Any) -> Any:
        def halved(*inputs: Any) -> Any:
            with torch.autocast(network.device.type, torch.bfloat16):
                outputs = forward(*inputs)
            return torch.utils._pytree.tree_map(torch.Tensor.float, outputs)

        return halved

    heads = network.roi_heads
    for part in (network.backbone, network.proposal_generator.rpn_head, heads.box_head):
        part.forward = wrap(part.forward)
    heads.mask_head.layers = wrap(heads.mask_head.layers)


def build_network(lineage: str, settings: dict[str, Any] | None = None) -> Any:
    """The network with random weights, on a GPU if torch has one."""
    import torch
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)  # its telemetry prints a traceback
    warnings.filterwarnings("ignore", "torch.meshgrid")
    config = get_cfg()
    # Not through `detectron2.model_zoo`, which needs a part of setuptools that is being removed.
    config.merge_from_file(str(files("detectron2") / "model_zoo" / "configs" / f"{ZOO_MODEL}.yaml"))
    device = {"MODEL.DEVICE": "cuda" if torch.cuda.is_available() else "cpu"}
    changes = SETTINGS | LINEAGES[lineage] | device | (settings or {})
    config.merge_from_list([part for change in changes.items() for part in change])
    network = build_model(config).to(memory_format=torch.channels_last)
    if torch.cuda.is_bf16_supported(False) if network.device.type == "cuda" else torch.cpu._is_avx512_bf16_supported():
        _halve_precision(network)
    return network


def read_lineage(path: Path) -> str:
    """The key in `LINEAGES` of a model from `pv-gis train maskrcnn`."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise unusable(path, "maskrcnn") from error
    return str(read_header(metadata, path, "maskrcnn")["lineage"])


@lru_cache(maxsize=1)
def _network(path: Path, modified_ns: int) -> Any:
    from safetensors.torch import load_file

    network = build_network(read_lineage(path))
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise unusable(path, "maskrcnn") from error
    return network.eval()


def mask_outlines(masks: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The rotated rectangle around the largest part of each mask. A mask spans its box (left, top, right, bottom)."""
    corners = np.empty((len(masks), 4, 2))
    for index, (mask, box) in enumerate(zip(masks, boxes, strict=True)):
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cell = (box[2:] - box[:2]) / mask.shape[::-1]
        points = box[:2] + (max(contours, key=cv2.contourArea)[:, 0] + 0.5) * cell
        centre, size, angle = cv2.minAreaRect(points.astype(np.float32))
        # A contour runs through the centres of the outermost cells.
        corners[index] = cv2.boxPoints((centre, np.add(size, cell.mean() / 2).tolist(), angle))
    return corners


@dataclass(frozen=True)
class MaskRcnn:
    model: Path
    px_per_m: float = PX_PER_M
    halo_m: float = HALO_M

    def check(self) -> None:
        self._load()

    def detect(self, tile: Tile) -> Detections:
        channels = three_channels(tile.values, tile.valid)
        parts = []
        for top, left in product(*(range(0, size, WINDOW_PX) for size in tile.valid.shape)):
            core = np.array([left, top])
            start, stop = np.maximum(core - MARGIN_PX, 0), core + WINDOW_PX + MARGIN_PX
            if tile.valid[top : top + WINDOW_PX, left : left + WINDOW_PX].any():
                corners, scores = self._predict(channels[start[1] : stop[1], start[0] : stop[0]])
                off_middle = corners.mean(axis=1) + start - core - WINDOW_PX / 2
                owned = (np.abs(off_middle) < WINDOW_PX / 2 + BORDER_PX).all(axis=1)
                parts.append(Modules.of(tile.to_metres(corners[owned] + start), scores[owned]))
        modules = Modules.concatenate(parts)
        return Detections(modules[best_of_clashing(modules.corners, modules.confidence)])

    def judge(self, tile: Tile, corners: np.ndarray) -> np.ndarray:
        """As in the paper, the grid step's classifier is the SVM."""
        return classical.load(None).judge(tile, corners)

    def _load(self) -> Any:
        if not self.model.is_file():
            raise unusable(self.model, "maskrcnn")
        with _loading:
            return _network(self.model.resolve(), self.model.stat().st_mtime_ns)

    def _predict(self, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import torch

        network, image = self._load(), torch.from_numpy(channels).permute(2, 0, 1)
        with torch.inference_mode():
            found = network.inference([{"image": image}], do_postprocess=False)[0].to("cpu")
        masks = found.pred_masks[:, 0].numpy() > 0.5
        drawn = masks.any(axis=(1, 2))
        return mask_outlines(masks[drawn], found.pred_boxes.tensor.numpy()[drawn]), found.scores.numpy()[drawn]


def load(model: Path | None) -> MaskRcnn:
    if model is None:
        raise ModelError(
            "--method maskrcnn needs --model, because its weights are too large to ship. Make them with "
            "`pv-gis train maskrcnn -o maskrcnn.safetensors`, from simulated plants or your own labels."
        )
    return MaskRcnn(model)
