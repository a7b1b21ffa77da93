"""Visible faults, painted on a module's face. Sizes are in cells, so that a fault is the same at any resolution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

_SUBPIXEL_BITS = 4


def mix(rng: Generator, first: Any, second: Any) -> np.ndarray:
    """A colour somewhere between two."""
    return np.add(first, rng.random() * np.subtract(second, first)).astype(np.float32)


def clouds(rng: Generator, shape: tuple[int, ...], size_px: Any, octaves: int = 3) -> np.ndarray:
    """Smooth noise of about unit spread, whose largest features measure `size_px`: one size, or (down, across)."""
    field = np.zeros((2, 2), np.float32)
    for octave in range(octaves):
        rows, cols = np.clip(np.divide(shape[:2], size_px) * 2.3**octave + 2, 2, shape[:2]).astype(int).tolist()
        field = cv2.resize(field, (cols, rows), interpolation=cv2.INTER_CUBIC)
        field += rng.standard_normal((rows, cols), np.float32) * 0.55**octave
    return cv2.resize(field, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def blend(image: np.ndarray, colour: Any, opacity: np.ndarray) -> None:
    """Lay a colour over a float RGB image, in place."""
    weight = cv2.cvtColor(np.clip(opacity, 0, 1).astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)
    flat = np.tile(np.asarray(colour, np.float32), (image.shape[1], 1))  # whole rows broadcast much faster than pixels
    image += (flat - image) * weight


@dataclass(frozen=True)
class Face:
    """The glass of a module that is being painted, and the shapes to paint with. Places are (x, y), in cells."""

    image: np.ndarray  # float32 RGB from 0 to 1, changed in place
    cells: tuple[int, int]  # across, down
    rng: Generator

    @property
    def cell_px(self) -> float:
        return float(self.image.shape[1] / self.cells[0])

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """x as a row and y as a column."""
        y, x = (
            (np.arange(pixels, dtype=np.float32) + 0.5) * cells / pixels
            for pixels, cells in zip(self.image.shape[:2], self.cells[::-1], strict=True)
        )
        return x[None], y[:, None]

    def place(self) -> np.ndarray:
        return self.rng.uniform(0.15, 0.85, 2) * self.cells

    def noise(self, size: Any, octaves: int = 3) -> np.ndarray:
        return clouds(self.rng, self.image.shape, np.multiply(size, self.cell_px), octaves)

    def specks(self, size: float, threshold: Any) -> np.ndarray:
        """Dots of `size`, the fewer the higher `threshold`. Dots under a pixel fade as they would in a camera."""
        return np.clip((self.noise(size, 1) - threshold) * 3, 0, 1) * min(1.0, size * self.cell_px) ** 0.5

    def reach(self, centre: np.ndarray, radius: float, ragged: float = 0.2) -> np.ndarray:
        """Distance from a place, which is 1 on the outline of an uneven oval or box."""
        x, y = self.axes()
        stretch, skew = self.rng.uniform(0.65, 1.5), self.rng.uniform(-0.5, 0.5)
        across, down = (x - float(centre[0])) * stretch / radius, (y - float(centre[1])) / stretch / radius
        boxy = self.rng.random() < 0.2
        distance = np.maximum(abs(across), abs(down)) if boxy else np.sqrt((across + skew * down) ** 2 + down**2)
        return distance * np.exp(self.rng.uniform(0, ragged) * self.noise(radius))

    def patch(self, centre: np.ndarray, radius: float, ragged: float = 0.3) -> np.ndarray:
        """A blotch whose edge is anything from sharp to soft."""
        return np.clip(0.5 + (1 - self.reach(centre, radius, ragged)) * self.rng.choice([0.9, 2, 4, 9]).item(), 0, 1)

    def per_cell(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32), self.image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def some_cells(self, share: float) -> np.ndarray:
        """A mask of random cells, at least one."""
        draw = self.rng.random(self.cells[::-1])
        return self.per_cell(draw <= max(share, draw.min()))

    def strokes(self, paths: np.ndarray, width: float) -> np.ndarray:
        """A mask of (N, points, 2) polylines. Lines thinner than a pixel are fainter."""
        mask = np.zeros(self.image.shape[:2], np.uint8)
        pixels = paths * np.divide(mask.shape[::-1], self.cells) * 2**_SUBPIXEL_BITS
        width_px = width * self.cell_px
        cv2.polylines(mask, pixels.astype(np.int32), False, 255, max(1, round(width_px)), cv2.LINE_AA, _SUBPIXEL_BITS)
        return mask * np.float32(min(1.0, width_px) / 255)

    def walks(self, starts: np.ndarray, headings: np.ndarray, length: Any, wander: float) -> np.ndarray:
        """Polylines that set out from `starts` and stray from their headings."""
        turns = headings[:, None] + self.rng.normal(0, wander, (len(headings), 8)).cumsum(axis=1)
        steps = np.stack([np.cos(turns), np.sin(turns)], axis=2) * np.reshape(length, (-1, 1, 1)) / 7
        return np.reshape(starts, (-1, 1, 2)) + steps.cumsum(axis=1) - steps[:, :1]


def burn_marks(face: Face) -> None:
    """Charred spots in an amber halo, most often on a solder joint between two cells."""
    rng = face.rng
    for _ in range(rng.integers(1, 4)):
        centre, radius = face.place(), rng.uniform(0.25, 0.8) * min(1, face.cells[0] / 6)
        if rng.random() < 0.6:
            centre[1] = np.clip(round(centre[1]), 1, face.cells[1] - 1)
        reach = face.reach(centre, radius, 0.35)
        blend(face.image, mix(rng, (0.7, 0.48, 0.16), (0.33, 0.18, 0.08)), (1.5 - reach) * rng.uniform(0.6, 1.6))
        blend(face.image, mix(rng, (0.02, 0.02, 0.02), (0.13, 0.06, 0.03)), (rng.uniform(0.7, 1.1) - reach) * 3)
        if rng.random() < 0.6:  # ash and blistered glass
            crust = face.specks(radius * rng.uniform(0.06, 0.25), rng.uniform(-0.3, 0.6) + 1.5 * reach**2)
            blend(face.image, mix(rng, (0.6, 0.45, 0.25), (0.85, 0.85, 0.82)), crust * rng.uniform(0.4, 1))


def delamination(face: Face) -> None:
    """Milky patches where the encapsulant has let go: anywhere, from an edge, or along the ribbons of many cells."""
    rng, kind = face.rng, face.rng.random()
    milk = mix(rng, (0.72, 0.76, 0.82), (0.94, 0.94, 0.91))
    if kind < 0.15:
        veil = np.clip((face.noise((0.7, 0.25)) - 0.1) * 3, 0, 1) * face.patch(face.place(), 0.55 * face.cells[0])
    else:
        centres = [face.place() for _ in range(rng.choice([1, 1, 2, 3, 4]))]
        if kind < 0.35:
            centres[0][0] = rng.choice([0.1, 0.9]) * face.cells[0]
        veil = np.max([face.patch(centre, 0.11 * 4 ** rng.random() * face.cells[0]) for centre in centres], axis=0)
    blend(face.image, milk, veil * rng.uniform(0.3, 0.85) * (1 + rng.uniform(0, 0.15) * face.noise(0.3)))


def discoloration(face: Face) -> None:
    """Browned encapsulant: over the whole module, a part or single cells, and often paler at each cell's rim."""
    rng, kind = face.rng, face.rng.random()
    if kind < 0.35:
        stain = 1 + 0.08 * face.noise(3)
    elif kind < 0.55:
        stain = face.some_cells(rng.uniform(0.1, 0.7))
    else:
        radii = rng.uniform(0.18, 0.65, rng.integers(1, 4)) * face.cells[0]
        stain = np.max([face.patch(face.place(), float(radius)) for radius in radii], axis=0)
    if kind < 0.35 and rng.random() < 0.3:  # the white backsheet between the cells yellows most
        blend(face.image, (0.8, 0.58, 0.25), (face.image[..., 0] - 0.3) * 3)
    if rng.random() < (0.6 if kind < 0.55 else 0.2):  # oxygen bleaches the rim of each cell
        x, y = face.axes()
        stain = stain * np.clip(abs(np.sin(np.pi * x) * np.sin(np.pi * y)) * rng.uniform(1.5, 5), 0, 1)
    brown = mix(rng, mix(rng, (0.3, 0.17, 0.09), (0.55, 0.3, 0.14)), mix(rng, (0.45, 0.32, 0.12), (0.7, 0.55, 0.2)))
    if rng.random() < 0.4:  # a filter that takes the blue out, rather than a colour of its own
        face.image[...] *= 1 - stain[..., None] * np.array([-0.15, 0.12, 0.5], np.float32) * rng.uniform(0.6, 1.1)
        stain = stain * 0.6
    blend(face.image, brown, stain * rng.uniform(0.35, 0.8))


def glass_breakage(face: Face) -> None:
    """Impacts with a white core, rays and rings. Tempered glass also crazes from edge to edge."""
    rng, white = face.rng, mix(face.rng, (0.75, 0.82, 0.9), (1, 1, 1))
    width, crazed = rng.uniform(0.012, 0.035) * min(1, face.cells[0] / 5), rng.random() < 0.6
    if crazed:
        count = int(np.prod(face.cells) * rng.uniform(6, 25))
        starts = rng.random((count, 2)) * face.cells
        cracks = face.strokes(face.walks(starts, rng.uniform(0, 7, count), rng.uniform(0.2, 0.7), 0.4), width * 0.7)
        glitter = face.specks(0.04, rng.uniform(0.6, 1.5) - 0.5 * face.noise(1.5))
        blend(face.image, white, np.maximum(cracks * (0.5 + 0.3 * face.noise(1)), glitter * rng.uniform(0.3, 0.9)))
    for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2] if crazed else [1, 1, 1, 2, 4])):
        centre, span, rays = face.place(), rng.uniform(0.25, 0.8) * face.cells[0], int(rng.integers(12, 50))
        headings = np.sort(rng.uniform(0, 2 * np.pi, rays))
        paths = face.walks(centre, headings, span * rng.uniform(0.4, 1.5, rays), 0.07)
        radii = span * rng.uniform(0.05, 0.5, (rng.integers(2, 9), 1, 1)) * rng.uniform(0.85, 1.15, (rays, 1))
        rings = centre + radii * np.stack([np.cos(headings), np.sin(headings)], axis=1)
        cracks = np.maximum(face.strokes(paths, width), 0.7 * face.strokes(rings, width))
        reach = face.reach(centre, span * rng.uniform(0.08, 0.25), 0.3)
        crushed = np.maximum(face.specks(0.05, 0.8 * reach - 1.2), 1.3 - 1.5 * reach)
        blend(face.image, white, np.maximum(cracks * (0.8 + 0.25 * face.noise(0.1, 1)), crushed))
        if rng.random() < 0.2:
            blend(face.image, (0.04, 0.04, 0.05), (0.4 - reach) * 8)


def snail_trail(face: Face) -> None:
    """Tarnished silver along the cracks of several cells."""
    rng = face.rng
    count = max(3, int(np.prod(face.cells) * rng.uniform(0.4, 1.2)))
    starts = rng.uniform(0.08, 0.92, (count, 2)) * face.cells
    paths = face.walks(starts, rng.uniform(0, 7, count), rng.uniform(0.7, 1.4, count), rng.uniform(0.15, 0.45))
    home = np.floor(starts)[:, None]  # a crack ends with its cell
    paths = np.clip(paths + rng.normal(0, 0.015, paths.shape), home + 0.02, home + 0.98)
    trails = face.strokes(paths, rng.uniform(0.045, 0.09) * min(1, face.cells[0] / 6))
    cell = face.image[::4, ::4].mean(axis=(0, 1))
    colour = mix(rng, (0.6, 0.58, 0.52), (0.8, 0.8, 0.78)) if cell.mean() < rng.uniform(0.2, 0.4) else cell * 0.1
    blend(face.image, colour, trails * rng.uniform(0.7, 1))


def soiling(face: Face) -> None:
    """Dust with rain streaks and a band along the lower edge, or bird droppings."""
    rng, kind = face.rng, face.rng.random()
    dust = mix(rng, mix(rng, (0.5, 0.47, 0.43), (0.72, 0.69, 0.64)), mix(rng, (0.55, 0.47, 0.37), (0.78, 0.68, 0.55)))
    if kind < 0.85:
        x, y = face.axes()
        along = int(rng.integers(2))  # modules are mounted upright or on their side
        streaks = face.noise((6, 0.25) if along else (0.25, 6), 2)
        texture = rng.uniform(0.03, 0.2) * face.noise(2, 4) + rng.uniform(0, 0.15) * streaks
        height = (x, y)[along] if rng.random() < 0.5 else face.cells[along] - (x, y)[along]
        band = np.exp(-height / rng.uniform(0.3, 1.5)) * rng.uniform(0, 0.7)
        veil = (rng.uniform(0.24, 0.72) + band) * (1 + texture + 0.4 * rng.random() ** 2 * face.noise(0.05, 1))
        if rng.random() < 0.2:  # wiped in one place
            veil *= 1 - 0.9 * face.patch(face.place(), 0.25 * face.cells[0])
        blend(face.image, dust, np.minimum(veil, 0.92))
    if kind > 0.75:
        for _ in range(rng.integers(3, 8)):
            centre, radius = face.place(), rng.uniform(0.12, 0.35)
            run = face.strokes(face.walks(centre, np.array([np.pi / 2]), rng.uniform(0, 1.5), 0.05), radius / 3)
            blend(face.image, mix(rng, dust, (1, 1, 0.95)), np.maximum(run, (1 - face.reach(centre, radius, 0.6)) * 5))


FAULTS: dict[str, Callable[[Face], None]] = {
    paint.__name__: paint for paint in (burn_marks, delamination, discoloration, glass_breakage, snail_trail, soiling)
}
