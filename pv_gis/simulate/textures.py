"""Real images that make simulated scenes look less clean. The simulator works without them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..errors import DataError


@dataclass(frozen=True)
class Textures:
    grounds: list[np.ndarray]  # grey frames without modules
    healthy: np.ndarray  # crops of single modules, (N, 40, 24)
    faulty: np.ndarray


def load_textures(folder: Path) -> Textures:
    """Frames in `thermal_ground/` and `rgb_ground/`, and the training split of `infrared_solar_modules.npz`."""
    frames, crops = sorted(folder.glob("*_ground/*.jpg")), folder / "infrared_solar_modules.npz"
    if not frames or not crops.is_file():
        raise DataError(f"{folder} needs thermal_ground/*.jpg and {crops.name}. Add them, or leave out --textures.")
    with np.load(crops) as data:
        train = data["split"] == "train"
        images, healthy = data["images"][train], data["labels"][train] == "No-Anomaly"
    grounds = [cv2.imdecode(np.fromfile(frame, np.uint8), cv2.IMREAD_GRAYSCALE) for frame in frames]
    return Textures(grounds, images[healthy], images[~healthy])
