"""Every option, declared once. The command line and the QGIS dialogs are built from these classes.

This file is also read inside QGIS, so it keeps to the standard library of Python 3.9.
"""

from __future__ import annotations

import math
import os
from dataclasses import MISSING, dataclass, field, fields
from datetime import datetime, timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from .errors import OptionError

TILE_SIZE = 1536
FIRST_YEAR = 2000
PATH_KINDS = ("raster", "layer", "file", "folder", "path", "output", "output_folder")


@dataclass(frozen=True)
class Spec:
    """How an option is shown and checked. `kind` is one of `PATH_KINDS`, "int", "float", "text" or "flag"."""

    kind: str
    label: str
    help: str
    positional: bool = False
    many: bool = False
    basic: bool = False  # outside the dialog's Advanced section
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    suffixes: tuple[str, ...] = ()


def option(kind: str, label: str, help: str, default: Any = None, **spec: Any) -> Any:
    """A dataclass field that carries its `Spec`."""
    return field(default=default, metadata={"spec": Spec(kind, label, help, **spec)})


def argument(kind: str, label: str, help: str, default: Any = MISSING, **spec: Any) -> Any:
    """An option that is given by position."""
    return option(kind, label, help, default, positional=True, basic=True, **spec)


def destination(label: str, help: str, *suffixes: str, default: Any = MISSING) -> Any:
    """The file that a job writes: `-o` on the command line."""
    return option("output", label, help, default, basic=True, suffixes=suffixes)


def flag(name: str) -> str:
    """An option's name as it is typed."""
    return "--" + name.replace("_", "-")


def _checked(name: str, spec: Spec, value: Any) -> Any:
    if spec.kind in PATH_KINDS:
        value = Path(value).expanduser().absolute()  # a cluster's workers are in another folder
        if spec.kind == "output" and spec.suffixes and value.suffix.lower() not in spec.suffixes:
            raise OptionError(f"{value} must end in {' or '.join(spec.suffixes)}. Give {flag(name)} another name.")
    elif spec.choices and value not in spec.choices:
        raise OptionError(f"{flag(name)} can't be {value!r}. Choose from {', '.join(spec.choices)}.")
    elif spec.kind in ("int", "float") and not isinstance(value, Integral if spec.kind == "int" else Real):
        raise OptionError(f"{flag(name)} is {value!r}, but must be a {'whole ' * (spec.kind == 'int')}number.")
    elif spec.kind in ("int", "float") and not spec.bounds[0] <= value <= spec.bounds[1]:
        low, high = spec.bounds
        raise OptionError(f"{flag(name)} is {value:g}, but must be from {low:g} to {high:g}. {spec.help}")
    return value


def flight_time(text: str) -> datetime:
    """The local time that `--survey-time` names. Surveys are ordered by it, so a slip of the year is refused."""
    try:
        time = datetime.fromisoformat(str(text).strip().replace("Z", "+00:00")).replace(tzinfo=None)
    except ValueError as error:
        raise OptionError(f"--survey-time is {text!r}. Write it as 2026-06-21 or 2026-06-21T12:30.") from error
    if not datetime(FIRST_YEAR, 1, 1) <= time <= datetime.now() + timedelta(days=1):
        raise OptionError(f"--survey-time is {text}, which is in the future or before {FIRST_YEAR}. Check the year.")
    return time


@dataclass(frozen=True)
class Options:
    """Checks each value against its `Spec`. Paths become `Path`s, and options that take several become tuples."""

    def __post_init__(self) -> None:
        for item in fields(self):
            spec, value = item.metadata["spec"], getattr(self, item.name)
            if spec.many:
                values = [value] if isinstance(value, (str, int, float, os.PathLike)) else value
                value = tuple(_checked(item.name, spec, one) for one in (() if values is None else values))
                if item.default is MISSING and not value:
                    raise OptionError(f"No {spec.label.lower()} was given. Give at least one.")
            elif value is not None:
                value = _checked(item.name, spec, value)
            object.__setattr__(self, item.name, value)

    def inputs(self) -> list[Path]:
        """Every file and folder that the job reads."""
        paths: list[Path] = []
        for item in fields(self):
            spec, value = item.metadata["spec"], getattr(self, item.name)
            if spec.kind in PATH_KINDS and not spec.kind.startswith("output") and value:
                paths.extend(value if spec.many else [value])
        return paths


UNITS = ("celsius", "kelvin", "fahrenheit", "centikelvin", "decikelvin", "0.04k", "0.4k", "white-hot", "black-hot")


def _unit() -> Any:
    return option("text", "Pixel unit", "What pixel values mean, where the file doesn't say.", choices=UNITS)


def _gsd() -> Any:
    text = "The pixel size in metres, for a picture without a coordinate system."
    return option("float", "Pixel size (m)", text, bounds=(0.001, 0.15))


def _seed() -> Any:
    return option("int", "Seed", "The same seed gives the same result.", 0, bounds=(0, 2**31 - 1))


def _steps() -> Any:
    return option("int", "Training steps", "How long to train. The default suits the data.", bounds=(1, 10_000_000))


@dataclass(frozen=True)
class DetectOptions(Options):
    thermal: tuple[Path, ...] = argument(
        "raster", "Thermal orthomosaic", "The thermal raster, or one per flight block.", many=True
    )
    output: Path | None = destination(
        "GeoPackage", "The GeoPackage to write. An existing one keeps your layers and edits.", ".gpkg", default=None
    )
    method: str = option("text", "Detector", "How modules are found.", "net", choices=("net", "classical", "maskrcnn"))
    model: Path | None = option("file", "Detector model", "A detector of your own, from `pv-gis train`.")
    panels: Path | None = option("layer", "Known modules", "Skip detection and use these polygons.")
    strings: Path | None = option("layer", "Strings", "The plant's string or inverter polygons, for their names.")
    area: Path | None = option("layer", "Area", "Look only inside these polygons.")
    previous: Path | None = option(
        "file", "Previous survey", "An earlier GeoPackage, to go on from a copy of.", suffixes=(".gpkg",)
    )
    shift: tuple[float, ...] = option(
        "float",
        "Shift to the earlier survey (m)",
        "Metres east and north from this flight to where the earlier survey has the same modules, if you know them.",
        (),
        many=True,
        bounds=(-100_000, 100_000),
    )
    unit: str | None = _unit()
    gsd: float | None = _gsd()
    tile_size: int = option(
        "int",
        "Tile size",
        "A tile's side, in the detector's pixels. It doesn't change the result.",
        TILE_SIZE,
        bounds=(256, 4096),
    )
    workers: int | None = option(
        "int", "Workers", "Threads to use. The default is one per core, up to 8.", bounds=(1, 256)
    )
    scheduler: str | None = option("text", "Dask scheduler", "The address of a Dask cluster to work on.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.shift) not in (0, 2):
            raise OptionError("--shift takes two numbers: the metres east and the metres north, such as 3.5 -14.")


@dataclass(frozen=True)
class InspectOptions(DetectOptions):
    rgb: tuple[Path, ...] = option(
        "raster", "RGB orthomosaic", "The RGB raster, or one per flight block.", (), many=True, basic=True
    )
    fault_model: Path | None = option("file", "RGB fault model", "An RGB classifier from `pv-gis train faults`.")
    irradiance: tuple[float, ...] = option(
        "float",
        "Irradiance (W/m²)",
        "In the modules' plane, in W/m²: one value, or one per thermal raster.",
        (),
        many=True,
        bounds=(50, 1600),
    )
    module_watts: float | None = option(
        "float", "Module power (W)", "A module's rated power in watts, for loss estimates.", bounds=(10, 2000)
    )
    standard: Path | None = option(
        "file", "Thresholds", "A table of thresholds, classes and losses to replace the shipped one."
    )
    report: Path | None = option("output", "Report", "Write the report in the same run.", suffixes=(".html",))
    site: str | None = option("text", "Site", "The plant's name, for the report.")
    client: str | None = option("text", "Client", "Who the survey is for.")
    inspector: str | None = option("text", "Inspector", "Who signs the report.")
    survey_time: str | None = option(
        "text", "Time of flight", "When it was flown, as 2026-06-21 or 2026-06-21T12:30. Surveys are ordered by it."
    )
    camera: str | None = option("text", "Camera", "The thermal camera.")
    wind: float | None = option("float", "Wind (m/s)", "The wind speed in m/s.", bounds=(0, 60))
    air_temperature: float | None = option(
        "float", "Air temperature (°C)", "The air temperature in °C.", bounds=(-60, 60)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.survey_time is not None:
            flight_time(self.survey_time)


@dataclass(frozen=True)
class ReportOptions(Options):
    plant: Path = argument("file", "Inspected plant", "A GeoPackage from `pv-gis inspect`.", suffixes=(".gpkg",))
    output: Path = destination("Report", "The report, table or KML to write.", ".html", ".csv", ".kml")
    modules: bool = option("flag", "List all modules", "In a CSV, list every module instead of the findings.", False)


@dataclass(frozen=True)
class ClassifyOptions(Options):
    photos: Path = argument("folder", "Photos", "A folder of close-ups, subfolders included.")
    output: Path = destination("Classes", "The table to write.", ".csv")
    model: Path | None = option("file", "RGB fault model", "An RGB classifier from `pv-gis train faults`.", basic=True)


@dataclass(frozen=True)
class EvaluateOptions(Options):
    found: Path = argument("layer", "Found modules", "The polygons to score.")
    truth: Path = argument("layer", "True modules", "The polygons that are known to be right.")


@dataclass(frozen=True)
class SimulateOptions(Options):
    output: Path = option(
        "output_folder", "Folder", "Where thermal.tif, rgb.tif and truth.gpkg go.", MISSING, basic=True
    )
    modules: int = option("int", "Modules", "How many modules the plant has.", 600, basic=True, bounds=(1, 5_000_000))
    seed: int = _seed()


@dataclass(frozen=True)
class TrainDetectorOptions(Options):
    output: Path = destination("Model", "The model file to write.")
    data: tuple[Path, ...] = argument(
        "path",
        "Training data",
        "A thermal raster and its module polygons. Without them, training uses simulated plants.",
        (),
        many=True,
    )
    area: Path | None = option("layer", "Area", "Learn only inside these polygons, where every module is drawn.")
    textures: Path | None = option("folder", "Textures", "Real ground and module images for the simulator.")
    unit: str | None = _unit()
    gsd: float | None = _gsd()
    seed: int = _seed()


@dataclass(frozen=True)
class TrainNetOptions(TrainDetectorOptions):
    output: Path = destination("Model", "The model file to write.", ".onnx")
    weights: Path | None = option(
        "file", "Starting model", "The net to go on from. With labels, it is the shipped one."
    )
    steps: int | None = _steps()


@dataclass(frozen=True)
class TrainSvmOptions(TrainDetectorOptions):
    output: Path = destination("Model", "The model file to write.", ".json")
    all_descriptors: bool = option(
        "flag", "All descriptors", "Choose among the paper's full descriptor set. Slow, and needs PyRadiomics.", False
    )
    scenes: int | None = option(
        "int", "Scenes", "How many scenes of 12 m to learn from. The default suits the data.", bounds=(10, 10_000)
    )


@dataclass(frozen=True)
class TrainMaskRcnnOptions(TrainDetectorOptions):
    output: Path = destination("Model", "The model file to write.", ".safetensors")
    weights: str = option(
        "text", "Starting weights", "`coco` (Detectron2's), `imagenet` (timm's ResNet-50) or a file.", "coco"
    )
    steps: int | None = _steps()
    minutes: float | None = option(
        "float", "Training time (min)", "Train for this long, in place of a number of steps.", bounds=(0.01, 100_000)
    )


@dataclass(frozen=True)
class TrainThermalOptions(Options):
    data: Path = argument("file", "Module crops", "An .npz of thermal crops with `images`, `labels` and `split`.")
    output: Path = destination("Model", "The model file to write.", ".onnx")
    steps: int | None = _steps()
    seed: int = _seed()


@dataclass(frozen=True)
class TrainPatternsOptions(Options):
    output: Path = destination("Model", "The model file to write.", ".onnx")
    data: Path | None = option("file", "Module crops", "Real crops to render with, in an .npz as for `train thermal`.")
    steps: int | None = _steps()
    seed: int = _seed()


@dataclass(frozen=True)
class TrainWarmthOptions(Options):
    output: Path = destination("Model", "The model file to write.", ".onnx")
    steps: int | None = _steps()
    seed: int = _seed()


@dataclass(frozen=True)
class TrainFaultsOptions(Options):
    output: Path = destination("Model", "The model file to write.", ".onnx")
    data: tuple[Path, ...] = argument(
        "path",
        "Training data",
        "A folder of photos with a subfolder per class, or an RGB raster and polygons with a class column. "
        "Without them, training uses rendered faults.",
        (),
        many=True,
    )
    preset: str = option("text", "Recipe", "`paper` is the published recipe.", "default", choices=("default", "paper"))
    backbone: str | None = option("text", "Backbone", "A timm model's name on the hub, or a folder or weights file.")
    class_column: str | None = option("text", "Class column", "The polygons' class column, where it isn't obvious.")
    textures: Path | None = option("folder", "Textures", "Photos of ground without modules, for the rendered faults.")
    seed: int = _seed()
