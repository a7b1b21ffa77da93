"""How a plant appears to a thermal camera."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Look:
    """The defaults are a clear day on grass. A `_k` value is a difference from the surroundings."""

    module_c: float = 45.0
    ground_c: float = 33.0
    # One module
    long_seam_k: float = -4.0
    short_seam_k: float = -4.0
    seam_m: float = 0.02
    seam_jitter: float = 0.1  # how much seams differ from each other, as a share
    rim_k: float = -0.4  # modules cool toward their frame
    clamp_k: float = -2.0
    clamp_at: float = 0.25  # from the middle of a long side, as a share of its length
    clamp_m: float = 0.04
    clamped_at_ends: bool = False  # on the short sides instead
    midline_k: float = 0.0  # the gap in a half-cut module
    box_k: float = 0.8
    half_cut: bool = False  # three junction boxes on the midline, not one at an end
    rail_k: float = 0.0
    slope_k: float = 0.0  # from one end of each module to the other
    side_slope_k: float = 0.0  # from one long side to the other, so that seams show as steps
    cell_gap_k: float = 0.0
    mottle_k: float = 0.08
    # Among modules
    scatter_k: float = 0.12
    table_k: float = 0.2
    tier_k: float = 0.0  # every other tier, as where they face east and west
    edge_k: float = 0.0  # a band along one edge of each table, where dirt gathers or the wind comes in
    edge_m: float = 0.3
    wind_k: float = 0.15
    wind_m: float = 8.0
    # The ground
    rough_k: float = 1.2
    grain_m: float = 0.2
    plants_k: float = -3.0
    tracks_k: float = 0.3
    shadow_k: float = -5.0
    shadow_m: tuple[float, float] = (-0.3, 0.7)
    shadow_blur_m: float = 0.1
    # The flight
    blur_px: float = 0.6
    noise_k: float = 0.06
    rounding_k: float = 1 / 32  # about a camera's step, and makes files small; a blended mosaic has none
    drift_k: float = 0.5
    step_k: float = 0.0  # between stitched frames
    glints: float = 0.0  # per module
    wires: int = 0
