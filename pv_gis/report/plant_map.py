"""The plant from above, as the shapes of an SVG."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from .content import Register

WIDTH, MAX_HEIGHT, BORDER = 1000, 640, 30
# The room that a table's name needs.
LABEL_WIDTH, LABEL_HEIGHT = 44, 10


def _path(shapes: np.ndarray) -> str:
    rings = shapely.get_exterior_ring(shapely.get_parts(shapes))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    moves = np.where(np.diff(ring, prepend=-1), "M", " ")
    return "".join(f"{move}{x:.1f},{y:.1f}" for move, (x, y) in zip(moves.tolist(), points.tolist(), strict=True))


def draw_map(register: Register) -> dict[str, Any] | None:
    """Draw the tables, the open findings' places, and a scale bar. None if there is nothing to draw."""
    tables, findings = (register.frame.geometries_in(layer.geometry) for layer in (register.tables, register.open))
    points = shapely.get_coordinates(np.concatenate([tables, findings]))
    if not len(points):
        return None
    size_m = np.maximum(np.ptp(points, axis=0), 1)
    scale = float(((np.array([WIDTH, MAX_HEIGHT]) - 2 * BORDER) / size_m).min())
    height = round(size_m[1] * scale + 2 * BORDER)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    tables, findings = (
        shapely.transform(shapes, lambda xy: (xy - middle) * (scale, -scale) + (WIDTH / 2, height / 2))
        for shapes in (tables, findings)
    )
    seen = register.panels.loc[register.judged, "table_id"]
    covered = register.tables["table_id"].isin(seen).to_numpy()
    spots = shapely.point_on_surface(findings)
    marks = [
        {"row": row, "x": spot.x, "y": spot.y, "area": _path(np.array([shape])) if many else None}
        for row, (spot, shape, many) in enumerate(zip(spots, findings, register.open["panel_id"].isna(), strict=True))
        if spot
    ]
    left, _, right, _ = shapely.bounds(tables).T
    roomy = (right - left > LABEL_WIDTH) & (shapely.area(tables) > LABEL_HEIGHT * (right - left))
    bar_m = max(step * 10.0**power for power in range(-1, 5) for step in (1, 2, 5) if step * 10.0**power * scale < 200)
    return {
        "height": height + BORDER // 2,
        "covered": _path(tables[covered]),
        "uncovered": _path(tables[~covered]),
        "labels": [
            (name, *shapely.get_coordinates(shapely.centroid(shape))[0])
            for name, shape in zip(register.tables["table_id"][roomy], tables[roomy], strict=True)
        ],
        "marks": marks[::-1],  # the gravest on top
        "radius": float(np.clip(40 / np.sqrt(len(marks) + 1), 2, 6)),
        "bar_m": bar_m,
        "bar": bar_m * scale,
    }
