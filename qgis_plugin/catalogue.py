"""The core's jobs as the Toolbox shows them. Their options come from `pv_gis.options`."""

from __future__ import annotations

import re
from typing import NamedTuple

from .base import Page, tr
from .core.pv_gis.options import Spec


class Entry(NamedTuple):
    """`counts` are the summary's figures that become outputs, and `layers` those of the GeoPackage, top first.

    The command line takes training data as a list of paths. `data` gives each of them a field in the dialog.
    """

    page: Page
    counts: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    data: tuple[tuple[str, Spec], ...] = ()


COUNTS = {
    "modules": "Modules",
    "tables": "Tables",
    "inferred": "Modules inferred from their table's grid",
    "findings": "Findings",
    "safety_findings": "Findings that are a safety matter",
    "loss_kw": "Estimated loss (kW)",
    "possible_loss_kw": "Further loss if what may be a seam is confirmed (kW)",
    "needs_review": "Findings that have outgrown their verdict",
    "unmapped_m2": "Area that looks like modules and is not mapped (m²)",
    "photos": "Photos",
    "unreadable": "Unreadable photos",
    "accuracy": "Accuracy on held-out examples",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "Mean intersection over union",
}
# Under Advanced, what a thermographer fills in on every survey comes first, and what few ever touch comes last.
FIRST = (
    "irradiance",
    "module_watts",
    "site",
    "client",
    "inspector",
    "survey_time",
    "camera",
    "wind",
    "air_temperature",
)
LAST = ("method", "model", "fault_model", "standard", "tile_size", "workers", "scheduler", "seed")
# What `simulate` writes, top layer first.
SAMPLE_RASTERS = {"thermal": "Thermal orthomosaic", "rgb": "RGB orthomosaic"}

_OF_MODULES = ("modules", "tables", "inferred", "unmapped_m2")
_OF_FINDINGS = ("findings", "safety_findings", "loss_kw", "possible_loss_kw", "needs_review")
_KEEPS_EDITS = "Choose the same GeoPackage again to update it: your edits, settings and other layers stay."
_BLOCKS = "A plant flown in several blocks: choose one here, and the others under Advanced."
_NEEDS_TRAINING = "Run Set up with training first."
_DETECTOR_DATA = (
    ("thermal", Spec("raster", "Thermal orthomosaic", "The raster to learn from.", basic=True)),
    ("panels", Spec("layer", "Correct modules", "Its modules, such as a result that you corrected.", basic=True)),
)
_CLASSED = "Polygons with a class column, such as an inspection's panels with the RGB class corrected."
_FAULT_DATA = (
    ("photos", Spec("folder", "Photos", "Close-ups of modules, in one subfolder per class.", basic=True)),
    ("rgb", Spec("raster", "Or an RGB orthomosaic", "The raster to learn from, instead of photos.", basic=True)),
    ("panels", Spec("layer", "And its modules", _CLASSED, basic=True, suffixes=(".gpkg",))),
)


def _page(title: str, group: str, *paragraphs: str) -> Page:
    return Page(title, group, paragraphs)


CATALOGUE = {
    "inspect": Entry(
        _page(
            "Inspect a plant",
            "Inspection",
            "Finds every module in a thermal orthomosaic, gives it an address, and lists the faults to act on.",
            "With an RGB orthomosaic, visible faults are classified too. It may be a few metres off the thermal one.",
            "Give the irradiance and the modules' power under Advanced to get normalised temperature differences "
            "and the power lost.",
            _KEEPS_EDITS,
            _BLOCKS,
        ),
        (*_OF_MODULES, *_OF_FINDINGS),
        ("findings", "unmapped", "tables", "panels"),
    ),
    "detect": Entry(
        _page(
            "Detect modules",
            "Inspection",
            "Finds every module in a thermal orthomosaic and gives it a table, tier and column, without faults.",
            _KEEPS_EDITS,
            _BLOCKS,
        ),
        _OF_MODULES,
        ("unmapped", "tables", "panels"),
    ),
    "report": Entry(
        _page(
            "Write a report",
            "Inspection",
            "Writes the findings of an inspected plant, without those that you rejected.",
            "Choose any layer of the plant, and save your edits first.",
            "The file's ending decides its form: .html to read and print, .csv for a spreadsheet, .kml for a phone.",
        ),
        _OF_FINDINGS,
    ),
    "classify": Entry(
        _page(
            "Classify photos",
            "Inspection",
            "Names the visible fault in each close-up of a module, and writes a table with the confidence.",
        ),
        ("photos", "unreadable"),
    ),
    "simulate": Entry(
        _page(
            "Create a sample plant",
            "Getting started",
            "Makes thermal and RGB orthomosaics of a simulated plant with faults, to try an inspection on.",
            "truth.gpkg, in the same folder, holds its true modules and faults.",
        ),
        ("modules", "tables"),
    ),
    "evaluate": Entry(
        _page(
            "Evaluate found modules",
            "Training",
            "Scores found modules against modules that are known to be right: precision, recall, F1 and overlap.",
        ),
        ("precision", "recall", "f1", "iou"),
    ),
    "train net": Entry(
        _page(
            "Fine-tune the detector",
            "Training",
            "Teaches the detector a plant that it gets wrong, from an orthomosaic and its correct modules.",
            "Without them it trains a new detector on simulated plants, which takes far longer.",
            "Then choose the new file as Detector model, under Advanced in Inspect a plant.",
            _NEEDS_TRAINING,
        ),
        data=_DETECTOR_DATA,
    ),
    "train faults": Entry(
        _page(
            "Train a fault classifier",
            "Training",
            "Learns your own classes of visible faults, from sorted photos or from labelled modules.",
            "Then choose the new file as RGB fault model in Inspect a plant or Classify photos.",
            _NEEDS_TRAINING,
        ),
        ("accuracy",),
        data=_FAULT_DATA,
    ),
    "train thermal": Entry(
        _page(
            "Train the thermal cause classifier",
            "Training",
            "Learns the causes of thermal patterns from labelled crops of modules.",
            _NEEDS_TRAINING,
        )
    ),
    "train patterns": Entry(
        _page(
            "Train the thermal pattern classifier",
            "Training",
            "Learns hot spots, substrings and their look-alikes from rendered tables and real crops.",
            _NEEDS_TRAINING,
        )
    ),
    "train warmth": Entry(
        _page(
            "Train the net for warm strings",
            "Training",
            "Learns to tell open circuits from drift, cloud and seams, on simulated plants.",
            _NEEDS_TRAINING,
        )
    ),
    "train svm": Entry(
        _page(
            "Train the classical detector",
            "Training",
            "Trains the support vector machine with which the classical method tells modules from other shapes.",
            "Then choose classical as Detector and the new file as Detector model, under Advanced in Inspect a plant.",
            _NEEDS_TRAINING,
        ),
        data=_DETECTOR_DATA,
    ),
    "train maskrcnn": Entry(
        _page(
            "Train Mask R-CNN",
            "Training",
            "Trains the Mask R-CNN detector. Without a GPU this takes hours.",
            "It needs Detectron2: give Set up a Python environment that has it.",
        ),
        data=_DETECTOR_DATA,
    ),
}


def in_toolbox_words(text: str) -> str:
    """The core's text, with each command that it quotes named as the Toolbox names it."""
    for job, entry in CATALOGUE.items():
        text = re.sub(f"`pv-gis {job}( [^`]*)?`", f"“{tr(entry.page.title)}”", text)
    return text
