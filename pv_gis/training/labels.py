"""Scenes to train a detector on: from a raster and its polygons, from COCO labels, or from the simulator."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from ..errors import DataError, OptionError
from ..options import TrainDetectorOptions
from ..raster.source import Raster, open_thermal
from ..raster.tiles import patch_around, read_tile
from ..simulate.scenes import Scene, random_scene
from ..simulate.textures import load_textures
from ..vector import quads, read_area, read_polygons

SceneSource = Callable[[np.random.Generator, int, float], Scene]
"""Draws a scene, given its side in pixels and its pixels per metre."""

# The rest of the scenes lie anywhere, so that the roofs and roads beside a plant are learnt too.
SHARE_AT_MODULES = 0.8
MIN_VALID_SHARE = 0.05
MAX_DRAWS = 200


@dataclass(frozen=True)
class LabelledRaster:
    """A raster in which, or in whose `area`, every module has an outline. All is in metres."""

    raster: Raster
    corners: np.ndarray
    area: shapely.Geometry | None = None

    @cached_property
    def ground(self) -> shapely.Geometry:
        outline = shapely.Polygon(self.raster.outline)
        ground = outline if self.area is None else outline.intersection(self.area)
        shapely.prepare(ground)
        return ground

    @cached_property
    def centres(self) -> np.ndarray:
        """Of the modules that can be learnt from."""
        centres = self.corners.mean(axis=1)
        return centres[shapely.contains_xy(self.ground, centres)]

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.polygons(self.corners))

    def scene(self, centre: np.ndarray, angle_deg: float, size_px: int, px_per_m: float) -> Scene:
        """The square around a point, turned by an angle."""
        reach_m = size_px / px_per_m / math.sqrt(2)
        tile = read_tile(self.raster, patch_around([*centre - reach_m, *centre + reach_m], px_per_m, halo_m=0.25))
        turn = cv2.getRotationMatrix2D((0, 0), angle_deg, 1)[:, :2]
        shift = size_px / 2 - turn @ tile.to_pixels(centre)
        # OpenCV counts from the first pixel's centre.
        matrix = np.column_stack([turn, shift + turn.sum(axis=1) / 2 - 0.5])
        image = cv2.warpAffine(tile.values, matrix, (size_px, size_px), flags=cv2.INTER_CUBIC)
        inner = cv2.erode(tile.valid.astype(np.uint8), np.ones((5, 5)))
        valid = cv2.warpAffine(inner, matrix, (size_px, size_px), flags=cv2.INTER_NEAREST) > 0
        places = tile.to_metres((np.moveaxis(np.indices(valid.shape)[::-1], 0, -1) + 0.5 - shift) @ turn)
        if self.area is not None:
            valid &= shapely.contains_xy(self.ground, places[..., 0], places[..., 1])
        shown = self._index.query(shapely.Polygon(places[[0, 0, -1, -1], [0, -1, -1, 0]]), "intersects")
        return Scene(image * valid, valid, tile.to_pixels(self.corners[np.sort(shown)]) @ turn.T + shift)


@dataclass(frozen=True)
class LabelledScenes:
    """A `SceneSource` that cuts scenes out of labelled rasters, at any angle."""

    rasters: tuple[LabelledRaster, ...]

    @property
    def modules(self) -> int:
        return sum(len(labelled.centres) for labelled in self.rasters)

    def __call__(self, rng: np.random.Generator, size_px: int, px_per_m: float) -> Scene:
        for _ in range(MAX_DRAWS):
            if rng.random() < SHARE_AT_MODULES:
                labelled = self._choose(rng, [len(labelled.centres) for labelled in self.rasters])
                centre = rng.choice(labelled.centres) + rng.uniform(-0.4, 0.4, 2) * size_px / px_per_m
            else:
                labelled = self._choose(rng, [labelled.ground.area for labelled in self.rasters])
                centre = rng.uniform(*np.reshape(labelled.ground.bounds, (2, 2)))
            scene = labelled.scene(centre, rng.uniform(0, 360), size_px, px_per_m)
            if scene.valid.mean() > MIN_VALID_SHARE:
                return scene
        raise DataError(f"{self.rasters[0].raster.path} has hardly any data around its labels. Label a larger area.")

    def _choose(self, rng: np.random.Generator, weights: list[float]) -> LabelledRaster:
        return self.rasters[rng.choice(len(weights), p=np.divide(weights, sum(weights)))]


def _coco_outline(annotation: dict[str, Any]) -> shapely.Geometry:
    parts = annotation.get("segmentation")
    if isinstance(parts, dict):
        from pycocotools import mask

        encoded = parts if isinstance(parts["counts"], str) else mask.frPyObjects(parts, *parts["size"])
        points = np.argwhere(mask.decode(encoded))[:, None, ::-1] + [[0, 0], [1, 0], [1, 1], [0, 1]]
    elif parts:
        points = np.concatenate(parts)
    else:
        left, top, width, height = annotation["bbox"]
        return shapely.box(left, top, left + width, top + height)
    return shapely.multipoints(points.reshape(-1, 2)).convex_hull


def _read_coco(path: Path, coco: dict[str, Any], folder: Path, options: TrainDetectorOptions) -> list[LabelledRaster]:
    if options.area:
        raise OptionError(f"--area is for a raster with polygons, but {path} holds COCO labels. Leave it out.")
    try:
        files = {image["id"]: folder / image["file_name"] for image in coco["images"]}
        outlines: dict[Any, list[shapely.Geometry]] = {key: [] for key in files}
        for annotation in coco["annotations"]:
            if not annotation.get("iscrowd") and (outline := _coco_outline(annotation)).area:
                outlines[annotation["image_id"]].append(outline)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not in COCO's format ({error!r}). Export the labels again.") from error
    rasters = {key: open_thermal([file], options.unit, options.gsd)[0] for key, file in files.items()}
    return [
        LabelledRaster(raster, raster.to_metres(quads(np.array(outlines[key], dtype=object))))
        for key, raster in rasters.items()
    ]


def _as_coco(path: Path) -> dict[str, Any] | None:
    """The content of a file of COCO labels. GeoJSON has the same suffix."""
    if path.suffix.lower() != ".json":
        return None
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is missing or is not JSON. Give COCO labels, or a raster and polygons.") from error
    return content if isinstance(content, dict) and "annotations" in content else None


def labelled_scenes(options: TrainDetectorOptions) -> LabelledScenes:
    """`options.data` is rasters and then a polygon layer, or COCO labels, after their images' folder if need be."""
    *images, labels = options.data
    if coco := _as_coco(labels):
        found = _read_coco(labels, coco, images[0] if images else labels.parent, options)
    elif images:
        rasters = open_thermal(images, options.unit, options.gsd)
        corners = quads(read_polygons(labels, rasters[0].frame).geometry.to_numpy())
        area = read_area(options.area, rasters[0].frame) if options.area else None
        found = [LabelledRaster(raster, corners, area) for raster in rasters]
    else:
        raise DataError(f"{labels} is not enough to learn from. Give a raster and then its polygons, or COCO labels.")
    scenes = LabelledScenes(tuple(found))
    if not scenes.modules:
        within = f" and within {options.area}" if options.area else ""
        raise DataError(f"{labels} has no module on the images{within}. Check that they show the same ground.")
    return scenes


def scene_source(options: TrainDetectorOptions) -> SceneSource:
    """The user's labelled data if there is any, else the simulator."""
    if options.data:
        return labelled_scenes(options)
    if options.area:
        raise OptionError("--area is for a raster with polygons, and none was given. Give them, or leave it out.")
    return partial(random_scene, textures=load_textures(options.textures) if options.textures else None)
