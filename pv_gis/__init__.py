"""Find, address and inspect every module of a solar plant in drone orthomosaics."""

from __future__ import annotations

import os

# First, because conda-forge's pyarrow brings a second zlib. If that is loaded before the real one, the two
# get mixed, and GDAL corrupts the heap when it compresses.
import zlib  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import PvGisError

if TYPE_CHECKING:
    from .api import detect_panels, inspect_plant

# conda-forge's OpenCV would let OpenMP use fewer threads than asked for when the machine is busy. Torch and
# scikit-learn count on getting them all, and then give wrong results without an error.
os.environ.setdefault("OPENCV_FOR_OPENMP_DYNAMIC_DISABLE", "1")

__version__ = "0.2.0"
__all__ = ["PvGisError", "detect_panels", "inspect_plant"]


def __getattr__(name: str) -> Any:
    # On first use only: the plugin and `pv-gis --help` import this package without its dependencies.
    if name in __all__:
        return getattr(import_module(".api", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
