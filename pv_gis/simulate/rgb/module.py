"""The face of one module in visible light, healthy or with a fault."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from .faults import FAULTS, Face, blend, mix

FAULT_CLASSES = ("good", *FAULTS)
FINGERS = 28  # a real cell has more, but a photo shows them as about so many
_SAMPLES_PER_PX = 8


@dataclass(frozen=True)
class ModuleStyle:
    """One make of module. Colours are RGB from 0 to 1, and lengths are in cells (about 16 cm)."""

    cells: tuple[int, int]  # across the short side, along the long one
    cell_colour: tuple[float, ...]
    backsheet_colour: tuple[float, ...]
    frame_colour: tuple[float, ...]
    frame: float
    gap: float
    chamfer: float  # the cut corners of monocrystalline cells
    busbars: int
    busbar_width: float
    half_cut: bool
    grain: float  # the contrast of polycrystalline flakes
    tint: float  # how much the coating's colour varies between cells and between modules


def random_style(rng: Generator) -> ModuleStyle:
    """A polycrystalline, monocrystalline, all-black or thin-film module."""
    kind = rng.choice(["poly", "mono", "black", "film"], p=[0.45, 0.38, 0.1, 0.07])
    if kind == "poly":
        colour = mix(
            rng, mix(rng, (0.06, 0.1, 0.28), (0.16, 0.17, 0.4)), mix(rng, (0.1, 0.27, 0.55), (0.28, 0.34, 0.6))
        )
    else:
        colour = mix(rng, (0.05, 0.055, 0.08), mix(rng, (0.1, 0.14, 0.3), (0.17, 0.19, 0.26)))
    silver, black = mix(rng, (0.62, 0.64, 0.68), (0.9, 0.9, 0.9)), mix(rng, (0.04, 0.04, 0.05), (0.14, 0.14, 0.16))
    white, dark = mix(rng, (0.6, 0.65, 0.75), (0.92, 0.92, 0.92)), kind in ("black", "film")
    busbars = 0 if kind == "film" else int(rng.choice([2, 3, 4, 5, 9]))
    return ModuleStyle(
        cells=(6, int(rng.choice([10, 12]))),
        cell_colour=tuple(colour.tolist()),
        backsheet_colour=tuple((black if dark else white).tolist()),
        frame_colour=tuple((black if rng.random() < (0.7 if dark else 0.12) else silver).tolist()),
        frame=rng.uniform(0.08, 0.2),
        gap=0 if kind == "film" else rng.uniform(0.012, 0.04),
        chamfer=rng.uniform(0.04, 0.15) if kind in ("mono", "black") else 0,
        busbars=busbars,
        busbar_width=rng.uniform(0.015, 0.06) / max(busbars, 1),
        half_cut=kind != "film" and rng.random() < 0.35,
        grain=rng.uniform(0, 0.16) if kind == "poly" else 0,
        tint=rng.uniform(0.01, 0.08 if kind == "poly" else 0.03),
    )


def _samples(pixels: int, length: float) -> np.ndarray:
    """(pixels, samples) positions along one side. Their mean anti-aliases lines that are thinner than a pixel."""
    count = pixels * _SAMPLES_PER_PX
    return ((np.arange(count, dtype=np.float32) + 0.5) * length / count).reshape(pixels, -1)


def _from_line(position: np.ndarray, lines_per_cell: float) -> np.ndarray:
    """The distance to the nearest of evenly spaced lines."""
    return abs(position - np.round(position * lines_per_cell) / lines_per_cell)


def _cover(distance: np.ndarray, width: float) -> np.ndarray:
    """The share of each pixel that lines of this width cover."""
    step = max(float(np.ptp(distance[0])) / (_SAMPLES_PER_PX - 1), 1e-6)
    return np.clip((width / 2 - distance) / step + 0.5, 0, min(1, width / step)).mean(axis=1)


def _healthy_face(style: ModuleStyle, rng: Generator, shape: tuple[int, int]) -> Face:
    across, down = style.cells
    # A thinner coating is more purple, and a thicker one a lighter blue.
    shade, purple = style.tint * (rng.normal(0, 0.7, (2, down, across, 1)) + rng.normal(0, 0.7, (2, 1, 1, 1)))
    colours = (np.array(style.cell_colour) * (1 + shade + purple * (0.9, -0.3, -0.7))).astype(np.float32)
    face = Face(cv2.resize(colours, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), style.cells, rng)
    if style.grain:
        flakes = np.round(face.noise(0.12, 2)) * style.grain * min(1, 0.1 * face.cell_px)
        face.image[...] *= cv2.cvtColor(1 + flakes, cv2.COLOR_GRAY2RGB)
    x, y = _samples(shape[1], across), _samples(shape[0], down)
    if style.busbars and face.cell_px > 1.5 * FINGERS:
        fingers = _cover(_from_line(y, FINGERS), rng.uniform(0.04, 0.2) / FINGERS)
        blend(face.image, (0.65, 0.7, 0.8), np.broadcast_to(fingers[:, None], shape))
    if style.busbars:
        ribbons = _cover(_from_line(x + 0.5 / style.busbars, style.busbars), style.busbar_width)
        blend(face.image, (0.72, 0.75, 0.8), np.broadcast_to(ribbons, shape))
    from_x, from_y = _from_line(x, 1), _from_line(y, 1)
    rows = _cover(from_y, style.gap)
    if style.half_cut:
        rows = np.maximum(_cover(_from_line(y, 2), style.gap * 0.7), _cover(abs(y - down / 2), 0.12))
    backsheet = np.maximum(_cover(from_x, style.gap)[None], rows[:, None])
    if style.chamfer:
        inside = (style.chamfer - from_x.mean(axis=1)[None] - from_y.mean(axis=1)[:, None]) * face.cell_px
        backsheet = np.maximum(backsheet, inside + 0.5)
    blend(face.image, style.backsheet_colour, backsheet)
    return face


def render_module(
    style: ModuleStyle, fault_class: str, rng: Generator, shape: tuple[int, int] = (192, 96)
) -> np.ndarray:
    """A uint8 RGB picture of `shape` (h, w), upright or lying, that the module and its frame fill."""
    if shape[0] < shape[1]:
        return np.ascontiguousarray(render_module(style, fault_class, rng, (shape[1], shape[0])).swapaxes(0, 1))
    frame_px = style.frame * shape[1] / style.cells[0]
    rim = int(frame_px)
    face = _healthy_face(style, rng, (shape[0] - 2 * rim, shape[1] - 2 * rim))
    if fault_class != "good":
        FAULTS[fault_class](face)
    for edge in (face.image[0], face.image[-1], face.image[1:-1, 0], face.image[1:-1, -1]):
        edge += (np.array(style.frame_colour) - edge) * (frame_px - rim)
    framed = cv2.copyMakeBorder(face.image, rim, rim, rim, rim, cv2.BORDER_CONSTANT, value=style.frame_colour)
    return (np.clip(framed, 0, 1) * 255).astype(np.uint8)
