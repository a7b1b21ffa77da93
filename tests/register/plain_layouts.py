"""Perfectly regular arrays, which only their boundary ties down, and RGB pictures of them."""

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine

from pv_gis.raster.source import open_rgb
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.plant import CRS, ORIGIN, Mounting

BLUE_ON_GRASS = {"module": (50, 60, 120), "ground": (90, 115, 60), "frame": (190, 190, 200)}


def regular(rows=6, per_row=2, angle_deg=0, width=1.0, **mounting):
    """Corners, table by table. `width` narrows each table about its axis, as a tracker's tilt does."""
    table = Mounting(**mounting)
    starts = np.array([(i, -j) for j in range(rows) for i in range(per_row)]) * table.pitch_m
    corners, address = table.corners(starts)
    axis = starts[address[:, 0] - 1, 1:] - table.step_m[1] * table.tiers / 2
    corners[..., 1] = axis + (corners[..., 1] - axis) * width
    return corners @ rotation(np.radians(angle_deg)).T + ORIGIN


def around(corners, margin_m=6):
    return shapely.box(*corners.min(axis=(0, 1)) - margin_m, *corners.max(axis=(0, 1)) + margin_m)


def within(box, corners):
    return shapely.contains(box, shapely.polygons(corners))


def draw_rgb(path, corners, box, module, ground, frame, shadow_m=(-1.02, 0.5), gsd_m=0.06):
    rng, (west, south, east, north) = np.random.default_rng(0), box.bounds
    size = (int((east - west) / gsd_m), int((north - south) / gsd_m))
    tufts = sum(cv2.resize(rng.normal(size=(size[1] // k, size[0] // k)).astype("f4"), size) for k in (2, 6, 30))
    image = (np.float32(ground) * (1 + 0.1 * tufts[..., None])).clip(0, 255).astype(np.uint8)

    def placed(points):
        return np.rint(((points - (west, north)) * (1, -1) / gsd_m - 0.5) * 16).astype(np.int32)

    if len(corners):
        image[cv2.fillPoly(np.zeros(size[::-1], np.uint8), placed(corners + shadow_m), 1, shift=4) > 0] //= 4
        cv2.fillPoly(image, placed(corners), module, shift=4)
        cv2.polylines(image, placed(corners), True, frame, 1, cv2.LINE_AA, 4)
    image = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    with rasterio.open(path, "w", "GTiff", *size, 3, CRS, Affine(gsd_m, 0, west, 0, -gsd_m, north), "uint8") as file:
        file.write(image.transpose(2, 0, 1))
    return open_rgb([path], ())[0]
