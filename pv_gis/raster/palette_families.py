"""The families of palettes that cameras and GIS programs paint temperatures in, from cold to hot."""

from __future__ import annotations

import cv2
import numpy as np

CURVE_POINTS = 128

_OPENCV = ("inferno", "magma", "plasma", "viridis", "hot", "jet", "turbo", "parula")
# Evenly spaced colours. They need only be near: makers' versions differ, and each is bent to fit the image.
_STOPS = {
    "grey": "000000 ffffff",
    "iron": "000000 0a0078 3c0096 6e009d 98009b b70493 cd197b dd3a3c e85508 f17000 f78c00 fcaa00 fec502 ffdd1e "
    "fff08c fffff6",
    "rainbow": "000000 00286e 0050b4 0078dc 28a078 96c814 e6d20a ffa014 fa283c ff5064 ffaa96 ffffff",
    "high-contrast rainbow": "000000 6e006e dc00dc 6e00b9 000096 006eb9 00dcdc 009b6e 005a00 6e9b00 dcdc00 af6e00 "
    "820000 be2828 e68c8c ffffff",
    "hue rainbow": "0000ff 00ffff 00ff00 ffff00 ff0000",
    "full rainbow": "000000 0000ff 00ffff 00ff00 ffff00 ff0000 ffffff",
    "magenta rainbow": "ff00ff 0000ff 00ffff 00ff00 ffff00 ff0000",
    "violet rainbow": "8000ff 4062fa 00b4ec 40ecd4 80ffb4 c0ec8e ffb462 ff6232 ff0000",
    "spectral": "2b83ba abdda4 ffffbf fdae61 d7191c",
    "arctic": "0f0f96 0000f0 1e82fa 3cf0fa 50a0a5 5f5f5a b45f28 f06400 ffa000 ffdc00 ffffdc",
    "lava": "000000 14469b 0a6e96 00878c 782373 b41e50 e61932 ff5a00 ff9b00 ffdc00 ffffff",
    "blue to red": "3b4cc0 8db0fe dddddd f49a7b b40426",
    "red-tipped grey": "000000 555555 aaaaaa ffffff ff0000",
}


def along(points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The line through colours that lie at rising `places`, as `CURVE_POINTS` evenly spaced ones."""
    even = np.linspace(places[0], places[-1], CURVE_POINTS)
    return np.column_stack([np.interp(even, places, channel) for channel in points.T])


def families() -> dict[str, np.ndarray]:
    """Each family's RGB curve."""
    ramp = np.arange(256, dtype=np.uint8)
    tables = {name: cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}"))[:, 0, ::-1] for name in _OPENCV}
    tables |= {name: np.frombuffer(bytes.fromhex(stops), np.uint8).reshape(-1, 3) for name, stops in _STOPS.items()}
    return {name: along(table, np.arange(len(table))) for name, table in tables.items()}
