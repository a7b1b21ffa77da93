"""The jobs that the command line and the QGIS provider offer, and what a finished one reports.

This file is also read inside QGIS, so it keeps to the standard library of Python 3.9.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from . import options


@dataclass(frozen=True)
class Summary:
    """Sentences for a person, and named figures for a script."""

    lines: list[str]
    counts: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """`entry` names a function of (options, progress) that returns a `Summary`. It is imported when the job runs."""

    options: type[options.Options]
    entry: str
    help: str


JOBS = {
    "detect": Job(options.DetectOptions, "pv_gis.api:run_survey", "Find and address every module."),
    "inspect": Job(
        options.InspectOptions, "pv_gis.api:run_survey", "Find every module, its faults and what to act on."
    ),
    "report": Job(options.ReportOptions, "pv_gis.report:run_report", "Write a report, CSV or KML from a GeoPackage."),
    "classify": Job(options.ClassifyOptions, "pv_gis.visual.photos:run_classify", "Name the fault in each close-up."),
    "evaluate": Job(options.EvaluateOptions, "pv_gis.evaluate:run_evaluate", "Score found modules against true ones."),
    "simulate": Job(options.SimulateOptions, "pv_gis.simulate.files:run_simulate", "Make a plant with known truth."),
    "train net": Job(
        options.TrainNetOptions, "pv_gis.training.net:train_net", "Train or fine-tune the default detector."
    ),
    "train svm": Job(options.TrainSvmOptions, "pv_gis.training.svm:train_svm", "Train the classical method's SVM."),
    "train maskrcnn": Job(options.TrainMaskRcnnOptions, "pv_gis.training.maskrcnn:train_maskrcnn", "Train Mask R-CNN."),
    "train thermal": Job(
        options.TrainThermalOptions, "pv_gis.training.thermal:train_thermal", "Train the net that names thermal causes."
    ),
    "train patterns": Job(
        options.TrainPatternsOptions, "pv_gis.training.patterns:train_patterns", "Train the net for uneven patterns."
    ),
    "train warmth": Job(
        options.TrainWarmthOptions, "pv_gis.training.warmth:train_warmth", "Train the net for evenly warm strings."
    ),
    "train faults": Job(
        options.TrainFaultsOptions, "pv_gis.training.faults.job:train_faults", "Train an RGB fault classifier."
    ),
}
