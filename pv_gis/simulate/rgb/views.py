"""Rendered modules as cameras see them: crops of an orthomosaic, and close-ups taken by hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ...visual.model import NO_MODULE
from .faults import FAULTS, blend, clouds, mix
from .module import ModuleStyle, random_style, render_module

Photos = Sequence[np.ndarray]
"""Real uint8 RGB frames of ground without modules. There need be none."""

CELL_M = 0.165
_GROUNDS = (
    ((0.15, 0.28, 0.08), (0.45, 0.55, 0.22)),  # grass
    ((0.35, 0.36, 0.16), (0.68, 0.6, 0.38)),  # dry grass
    ((0.3, 0.22, 0.15), (0.8, 0.68, 0.52)),  # soil and sand
    ((0.2, 0.2, 0.22), (0.82, 0.8, 0.78)),  # asphalt, gravel and concrete
    ((0.4, 0.17, 0.1), (0.78, 0.45, 0.3)),  # tiles
)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _scale(image: np.ndarray, gain: np.ndarray) -> None:
    image *= cv2.cvtColor(gain.astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)


def _ground(rng: Generator, shape: tuple[int, ...], photos: Photos) -> np.ndarray:
    """Plants, soil or a roof, as float RGB."""
    if photos and rng.random() < 0.5:
        photo = photos[int(rng.integers(len(photos)))]
        size = np.minimum(np.multiply(shape[:2], _log_uniform(rng, 0.7, 3)).astype(int) + 1, photo.shape[:2])
        top, left = rng.integers(photo.shape[:2] - size + 1)
        piece = cv2.resize(photo[top : top + size[0], left : left + size[1]], shape[1::-1])
        return piece.astype(np.float32) * np.exp(rng.normal(-0.1, 0.12, 3)).astype(np.float32) / 255
    first, second = (mix(rng, *_GROUNDS[kind]) for kind in rng.integers(len(_GROUNDS), size=2))
    image = np.tile(first, (*shape[:2], 1))
    blend(image, second, clouds(rng, shape, shape[0] * rng.uniform(0.1, 1)) * rng.uniform(0, 1))
    texture = rng.uniform(0.01, 0.22) * clouds(rng, shape, _log_uniform(rng, 1.5, 12), 2)
    if rng.random() < 0.3:  # ribs, furrows or courses of tiles
        y, x = np.ogrid[: shape[0], : shape[1]]
        for wave_x, wave_y in rng.normal(0, 0.3, (rng.integers(1, 3), 2)):
            texture += rng.uniform(0.05, 0.3) * np.sin((x * wave_x + y * wave_y).astype(np.float32)) ** 3
    _scale(image, 1 + texture)
    return image


def _daylight(rng: Generator, image: np.ndarray, sheen: float) -> None:
    """The sky in the glass, and now and then a cast shadow. Neither stops at a module's frame."""
    size = max(image.shape)
    sky = mix(rng, (0.5, 0.65, 0.95), (0.85, 0.88, 0.95))
    blend(image, sky, sheen * rng.random() ** 2 * (1 + rng.uniform(0, 0.5) * clouds(rng, image.shape, 2 * size, 2)))
    if rng.random() < 0.15:
        edge = clouds(rng, image.shape, size * rng.uniform(0.4, 1.5), int(rng.integers(1, 4))) - rng.uniform(0, 1)
        _scale(image, 1 - np.clip(edge * _log_uniform(rng, 2, 30), 0, 1) * rng.uniform(0.2, 0.65))


def develop(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Lens, white balance, exposure, noise and compression: float RGB in, uint8 out."""
    if rng.random() < 0.4:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9), sigmaY=rng.uniform(0.3, 0.9))
    if rng.random() < 0.4:
        sharpening = rng.uniform(0.2, 1.2)
        image = cv2.addWeighted(image, 1 + sharpening, cv2.GaussianBlur(image, (0, 0), 1), -sharpening, 0)
    saturation = rng.uniform(0.65, 1.3)
    gains = np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.06) * np.array([1, 0, -1]) + rng.normal(0, 0.02, 3))
    image = cv2.transform(image, gains[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3))
    grain = rng.standard_normal(image.shape[:2], np.float32) * rng.uniform(0, 0.02)
    levels = (np.clip(image + cv2.cvtColor(grain, cv2.COLOR_GRAY2RGB), 0, 1) * 255).astype(np.uint8)
    levels = cv2.LUT(levels, (np.linspace(0, 1, 256) ** _log_uniform(rng, 0.72, 1.25) * 255).astype(np.uint8))
    if rng.random() < 0.25:
        return levels
    _, packed = cv2.imencode(".jpg", levels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 97))])
    return cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB)


def _table(
    rng: Generator, style: ModuleStyle, fault_class: str, others: list[str], shape: tuple[int, int], gap_px: int
) -> np.ndarray:
    """3 × 3 modules as uint8, with `fault_class` in the middle and the rest drawn from `others`."""
    shadow = mix(rng, (5, 5, 8), (70, 70, 70)).tolist()
    middle, *faces = (
        cv2.copyMakeBorder(render_module(style, name, rng, shape), *[gap_px] * 4, cv2.BORDER_CONSTANT, value=shadow)
        for name in (fault_class, *others)
    )
    tiles = [cv2.flip(faces[index], int(rng.integers(-1, 2))) for index in rng.integers(len(faces), size=8)]
    tiles.insert(4, middle)
    return cv2.vconcat([cv2.hconcat(tiles[row : row + 3]) for row in (0, 3, 6)])


def aerial_crop(rng: Generator, fault_class: str, gsd_m: float, margin: float, photos: Photos = ()) -> np.ndarray:
    """An upright module in an orthomosaic's own pixels, with `margin` of each side around it, a little out of place."""
    style = random_style(rng)
    if rng.random() < 0.15:  # a make whose cells can't be counted from above
        style = replace(style, gap=style.gap / 3, chamfer=0, busbars=0)
    elif rng.random() < 0.4:  # a camera's sharpening makes more of thin bright lines
        style = replace(style, gap=style.gap * rng.uniform(1.5, 3), tint=style.tint * rng.uniform(1, 2.2))
    fine = _log_uniform(rng, 1.5, 2.6) if gsd_m > 0.018 else 1.3
    shape = (round(style.cells[1] * CELL_M / gsd_m * fine), round(style.cells[0] * CELL_M / gsd_m * fine))
    alike = fault_class if fault_class in ("soiling", "discoloration") else "good"  # these come by the table
    other = str(rng.choice(["good", alike, rng.choice(list(FAULTS))], p=[0.55, 0.2, 0.25]))
    table = _table(rng, style, fault_class.replace(NO_MODULE, "good"), ["good", other], shape, int(rng.integers(2)))
    pitch = np.array(table.shape[:2]) // 3
    cut = (pitch * (0.85 - margin)).astype(int)
    image = table[cut[0] : -cut[0], cut[1] : -cut[1]].astype(np.float32) / 255
    if rng.random() < 0.5:  # the cell grid beats against the sensor's
        y, x = np.ogrid[: image.shape[0], : image.shape[1]]
        for wave_x, wave_y in rng.uniform(-2.2, 2.2, (2, 2)) / fine:
            waves = np.sin((x * wave_x + y * wave_y).astype(np.float32) + 1.5 * clouds(rng, image.shape, shape[0], 1))
            blend(image, mix(rng, (0.7, 0.8, 1), (0.9, 0.8, 0.9)), rng.uniform(0, 0.1) * (1 + waves))
    _daylight(rng, image, 0.45)
    _bare_edges(rng, image, pitch - cut, photos, everywhere=fault_class == NO_MODULE)

    size = np.round(np.array(shape[::-1]) / fine * (1 + 2 * margin)).astype(int)
    slip = np.clip(rng.normal(0, rng.choice([0.02, 0.06]), 2), -0.13, 0.13) / gsd_m * fine
    linear = fine * (np.diag(rng.uniform(0.93, 1.07, 2)) + rng.normal(0, 0.02, (2, 2)))
    offset = np.array(image.shape[1::-1]) / 2 + slip - linear @ size / 2
    # Stitching programs often resample with too little blur, or none, which breaks the cell grid into dashes.
    aliased = rng.random() < 0.4
    image = image if aliased else cv2.GaussianBlur(image, (0, 0), fine * rng.uniform(0.1, 0.5))
    flags = (cv2.INTER_NEAREST if aliased else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(image, np.c_[linear, offset], size.tolist(), flags=flags, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.1:  # a seam between two frames
        image[rng.integers(size[1]) :] *= rng.uniform(0.82, 1.18)
    return cv2.flip(develop(rng, image), int(rng.integers(-1, 2)))


def _bare_edges(rng: Generator, image: np.ndarray, around_px: np.ndarray, photos: Photos, everywhere: bool) -> None:
    """Ground or the table's shadow in place of some neighbours, or of everything."""
    rows, cols = around_px
    edges: list[Any] = [np.s_[:rows], np.s_[-rows:], np.s_[:, :cols], np.s_[:, -cols:]]
    bare: list[Any] = [np.s_[:]] if everywhere else [edge for edge in edges if rng.random() < 0.25]
    for edge in bare:
        image[edge] = _ground(rng, image[edge].shape, photos) * (rng.uniform(0.1, 0.5) if rng.random() < 0.3 else 1)
    if everywhere:
        _things(rng, image)
    elif bare and rng.random() < 0.15:  # weeds that reach over the frame
        near = np.zeros(image.shape[:2], np.float32)
        near[bare[0]] = 1
        weeds = cv2.blur(near, (cols, cols)) * (1 + 0.7 * clouds(rng, image.shape, cols))
        image[weeds > 0.25] = (mix(rng, *_GROUNDS[0]) * rng.uniform(0.5, 1.5, (*near.shape, 1)))[weeds > 0.25]


def _things(rng: Generator, image: np.ndarray) -> None:
    """What else a polygon may come to lie on: cabinets and cars, their shadows, or pixels that show nothing."""
    kind, size = rng.random(), np.array(image.shape[1::-1])
    if kind < 0.12:
        image[:] = mix(rng, rng.random(3), [rng.choice([0, 0.5, 1])] * 3)
    elif kind < 0.17:
        image[:] = rng.random(image.shape)
    elif kind < 0.5:
        for _ in range(rng.integers(1, 6)):
            centre, reach = rng.uniform(0.2, 0.8, 2) * size, rng.uniform(0.1, 0.4, 2) * size
            for offset, colour in ((0.3, [rng.uniform(0, 0.25)] * 3), (0, mix(rng, rng.random(3), (1.2, 1.2, 1.2)))):
                first, last = ((centre + reach * (offset + side)).astype(int).tolist() for side in (-1, 1))
                cv2.rectangle(image, first, last, list(map(float, colour)), -1)
    elif kind < 0.65:
        _daylight(rng, image, 0.2)


def _surroundings(rng: Generator, side_px: int, photos: Photos) -> np.ndarray:
    """Ground, and often a skyline."""
    image = _ground(rng, (side_px, side_px), photos)
    if rng.random() < 0.6:
        height = np.linspace(1, 0, side_px, dtype=np.float32)[:, None] - rng.uniform(0.5, 0.9)
        above = height + rng.uniform(0, 0.06) * clouds(rng, image.shape, side_px / 4, 4)
        blend(image, mix(rng, (0.05, 0.1, 0.04), (0.25, 0.3, 0.2)), (above + rng.uniform(0, 0.12)) * 80)
        blend(image, mix(rng, (0.2, 0.45, 0.85), (0.88, 0.9, 0.95)), above * 80)
        blend(image, (0.96, 0.96, 0.97), np.clip(above * 80, 0, 1) * clouds(rng, image.shape, side_px / 3) * 0.6)
    return image


def _clutter(rng: Generator, image: np.ndarray) -> None:
    """Poles, tools, people and captions, none of which says anything of the module."""
    side = len(image)
    for _ in range(rng.choice([0, 0, 0, 1, 2, 4])):
        colour = (rng.random() * mix(rng, rng.random(3), (1, 1, 1))).tolist()
        start, kind = rng.integers(side, size=2), rng.random()
        if kind < 0.3:
            text = "".join(map(chr, rng.integers(97, 123, 8)))
            cv2.putText(image, text, start.tolist(), cv2.FONT_HERSHEY_SIMPLEX, side / 500, (0.9, 0.9, 0.9))
        else:
            start[rng.integers(2)] = rng.choice([0, side])
            end = start + rng.integers(-side // 3, side // 3, 2)
            cv2.line(image, start.tolist(), end.tolist(), colour, int(side * _log_uniform(rng, 0.008, 0.12)) + 1)


def close_up(rng: Generator, fault_class: str, side_px: int, photos: Photos = ()) -> np.ndarray:
    """A square photo, from a few cells to a whole table, at any angle."""
    style, fine_px = random_style(rng), side_px * 3 // 2
    if rng.random() < 0.12:  # cut out, and squeezed to a square
        face = render_module(style, fault_class, rng, (2 * side_px, side_px)).swapaxes(0, rng.integers(2))
        image = cv2.resize(face, (side_px, side_px), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        _daylight(rng, image, 0.3)
        return develop(rng, image)
    # Small faults are photographed from near by, and the state of a whole table from afar.
    shares = {"good": (0.15, 0.3, 0.55), "soiling": (0.1, 0.35, 0.55), "glass_breakage": (0.12, 0.8, 0.08)}
    distance = rng.choice(3, p=shares.get(fault_class, (0.7, 0.3, 0)))
    if distance == 0:
        across = int(rng.integers(2, 5))
        style = replace(
            style, cells=(across, across + 1), grain=style.grain * rng.uniform(1, 2.5), frame=style.frame / 2
        )
    else:
        style = replace(style, gap=style.gap * rng.uniform(1, 2))
    width = int(fine_px * (0.9, 0.65, rng.uniform(0.15, 0.4))[distance])
    shape = (width * style.cells[1] // style.cells[0], width)
    others = [fault_class if distance == 2 or fault_class == "soiling" else "good"]
    table = _table(rng, style, fault_class, others, shape, int(rng.integers(3)))
    if distance == 2:
        table = np.tile(table, (1, int(rng.integers(1, 4)), 1))[: len(table) * rng.integers(1, 4) // 3]
    solid = cv2.cvtColor(table, cv2.COLOR_RGB2RGBA)
    if distance < 2:  # at the edge of the table
        solid[: len(table) // 3, :, 3] = 255 * rng.integers(2)
        solid[:, : table.shape[1] // 3, 3] *= np.uint8(rng.random() < 0.7)

    turn = rng.integers(4) * np.pi / 2 + rng.normal(0, rng.choice([0.05, 0.5]))
    tilt = rng.uniform(*((0, 0.7), (0, 0.95), (0.5, 1.2))[distance])
    zoom = rng.uniform(0.75, 1.2) * (1 + distance * tilt / 5)
    aim = np.array(table.shape[1::-1]) / 2 + rng.normal(0, 0.08, 2) * shape[::-1]
    centred = np.array([[1, 0, -aim[0]], [0, 1, -aim[1]], [0, 0, 1]])
    turned = np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1 / zoom]])
    depth = np.array([rng.normal(0, 0.3) * tilt, -np.sin(tilt)]) / fine_px * rng.uniform(0.4, 1.1)
    tilted = np.array([[rng.uniform(0.7, 1.1), 0, 0], [0, np.cos(tilt) ** 0.7, 0], [*depth, 1]])
    view = np.array([[1, 0, fine_px / 2], [0, 1, fine_px / 2], [0, 0, 1]]) @ tilted @ turned @ centred
    seen = cv2.warpPerspective(solid, view, (fine_px, fine_px))
    seen = cv2.resize(seen, (side_px, side_px), interpolation=cv2.INTER_AREA).astype(np.float32) / 255

    image = np.ascontiguousarray(seen[..., :3])
    _daylight(rng, image, 0.4)
    if rng.random() < 0.3:  # clouds and trees in the glass
        mirrored = cv2.GaussianBlur(_surroundings(rng, side_px, photos)[::-1], (0, 0), rng.uniform(1, 4))
        image += (1 - image) * mirrored * rng.uniform(0.05, 0.3)
    if distance == 0 and rng.random() < 0.5:  # from so near, no glass is spotless
        motes = (clouds(rng, image.shape, rng.uniform(1, 3), 1) - rng.uniform(1.3, 2.6)) * rng.uniform(0.2, 0.7)
        blend(image, (0.85, 0.85, 0.85), motes)
    if rng.random() < 0.15:  # the sun in the glass
        y, x = np.ogrid[:side_px, :side_px]
        spot_x, spot_y = rng.integers(side_px, size=2)
        glare = 1.3 / (1 + ((x - spot_x) ** 2 + (y - spot_y) ** 2) / (side_px * rng.uniform(0.04, 0.2)) ** 2)
        blend(image, (1, 0.98, 0.94), glare)
    if seen[..., 3].min() < 1:
        image += (_surroundings(rng, side_px, photos) - image) * (1 - seen[..., 3:])
    _clutter(rng, image)
    return develop(rng, image)
