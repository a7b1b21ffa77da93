"""What is handed over: an HTML report, CSV tables and KML, all from the GeoPackage as it now stands."""

from __future__ import annotations

from pathlib import Path

from ..errors import OptionError
from ..files import check_output, write_atomically
from ..jobs import Summary
from ..options import ReportOptions
from ..work import Progress
from .content import read_register
from .page import render_page
from .sheets import findings_csv, findings_kml, modules_csv
from .totals import summarise_findings

_WRITERS = {".html": render_page, ".csv": findings_csv, ".kml": findings_kml}


def write_report(plant: Path, output: Path, modules: bool = False) -> Summary:
    """Write what `output`'s suffix names. With `modules`, a CSV lists every module instead of the findings."""
    suffix = output.suffix.lower()
    if modules and suffix != ".csv":
        raise OptionError(f"--modules lists modules in a CSV, but {output} is none. Give -o a name that ends in .csv.")
    check_output(output, [plant])
    register = read_register(plant, all_columns=modules)
    content = (modules_csv if modules else _WRITERS[suffix])(register)
    write_atomically(output, content)
    summary = summarise_findings(register.open)
    return Summary([*summary.lines, f"Wrote {output}"], summary.counts)


def run_report(options: ReportOptions, progress: Progress) -> Summary:
    progress("Writing the report", 0.0)
    return write_report(options.plant, options.output, options.modules)
