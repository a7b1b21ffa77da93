"""The `pv-gis` command, built from `jobs.JOBS`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from importlib import import_module
from typing import Any, NoReturn

from . import __version__
from .errors import MissingPackageError, OptionError, PvGisError
from .jobs import JOBS, Job, Summary
from .options import flag

EXIT_BAD_INPUT = 2
EXIT_CANCELLED = 130
TRAINING_PACKAGES = ("matplotlib", "onnx", "safetensors", "skl2onnx", "sklearn", "timm", "torch", "torchvision")
REMEDIES = {
    **dict.fromkeys(TRAINING_PACKAGES, "Install pv-gis with its `train` extra, or run Set up in QGIS with training."),
    "distributed": "Install pv-gis with its `cluster` extra.",
    **dict.fromkeys(("detectron2", "radiomics", "SimpleITK"), "The environment that ./run makes in a checkout has it."),
}


class Terminal:
    """A progress bar on standard error, if that is a terminal, and the summary on standard output."""

    def __init__(self) -> None:
        from tqdm import tqdm

        self.bar = tqdm(total=1.0, bar_format="{desc} {percentage:3.0f}% {bar}", leave=False, disable=None, delay=0.1)

    def progress(self, stage: str, done: float) -> None:
        self.bar.set_description_str(stage, refresh=False)
        self.bar.miniters = 0
        self.bar.update(done - self.bar.n)

    def finish(self, summary: Summary) -> None:
        self.bar.close()
        print(*summary.lines, sep="\n")

    def fail(self, message: str) -> None:
        self.bar.close()
        print(message, file=sys.stderr)


class JsonLines:
    """One JSON object a line on standard output, for the plugin and for scripts."""

    def progress(self, stage: str, done: float) -> None:
        self._emit(event="progress", stage=stage, done=round(done, 4))

    def finish(self, summary: Summary) -> None:
        self._emit(event="summary", lines=summary.lines, counts=summary.counts)

    def fail(self, message: str) -> None:
        self._emit(event="error", message=message)

    def _emit(self, **event: Any) -> None:
        print(json.dumps(event), flush=True)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{self.prog}: {message}. See `{self.prog} --help`.")


def _add_option(parser: argparse.ArgumentParser, item: Field[Any]) -> None:
    spec = item.metadata["spec"]
    has_default = item.default not in (MISSING, None, (), False)
    settings: dict[str, Any] = {"help": spec.help.replace("%", "%%") + (f" Default: {item.default}." * has_default)}
    if spec.kind == "flag":
        settings["action"] = "store_true"
    else:
        settings["type"] = {"int": int, "float": float}.get(spec.kind, str)
        settings["choices"] = spec.choices or None
        if spec.many:
            settings["nargs"] = "*" if spec.positional and item.default is not MISSING else "+"
    if spec.positional:
        parser.add_argument(item.name, metavar=item.name.upper(), **settings)
    elif item.name == "output":
        parser.add_argument("-o", "--output", required=True, **settings)
    else:
        parser.add_argument(flag(item.name), **(settings | {"action": "extend"} if spec.many else settings))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pv-gis", description="Inspect a solar plant from drone orthomosaics.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    models = None
    for name, job in JOBS.items():
        words = name.split()
        if len(words) == 2 and models is None:
            models = commands.add_parser(words[0], help="Train a model.").add_subparsers(required=True, metavar="MODEL")
        parent = models if models and len(words) == 2 else commands
        command = parent.add_parser(words[-1], help=job.help, description=job.help, argument_default=argparse.SUPPRESS)
        for item in fields(job.options):
            _add_option(command, item)
        command.add_argument("--json", action="store_true", help="Print progress and the summary as JSON lines.")
        command.set_defaults(job=job)
    return parser


def _run(job: Job, values: dict[str, Any], display: Terminal | JsonLines) -> Summary:
    options = job.options(**values)
    module, function = job.entry.split(":")
    try:
        summary: Summary = getattr(import_module(module), function)(options, display.progress)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in REMEDIES:
            raise
        raise MissingPackageError(f"This job needs {package}, which is not installed. {REMEDIES[package]}") from error
    return summary


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    display: Terminal | JsonLines = JsonLines() if "--json" in arguments else Terminal()
    try:
        values = vars(build_parser().parse_args(arguments))
        values.pop("json", None)
        display.finish(_run(values.pop("job"), values, display))
    except PvGisError as error:
        display.fail(str(error))
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        display.fail("Cancelled.")
        return EXIT_CANCELLED
    return 0
