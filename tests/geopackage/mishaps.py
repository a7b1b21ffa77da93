"""Writes that are killed, cancelled, out of space or raced: `python mishaps.py FILE RASTER [EARLIER]`.

Each happens in a forked process, so that the imports are paid once. Prints what each attempt left behind.
"""

import itertools
import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pyogrio

from pv_gis import inspect_plant, pipeline
from pv_gis.errors import OutputError
from pv_gis.geopackage.recording import OvertakenError, record_run

run = []  # the arguments of `record_run`, from one real inspection
connect = sqlite3.connect


def before_each_statement(action):
    class Watched(sqlite3.Connection):
        def execute(self, *arguments):
            action(arguments[0])
            return super().execute(*arguments)

    sqlite3.connect = lambda *arguments, **settings: connect(*arguments, factory=Watched, **settings)


def at_statement(number, sent):
    count = itertools.count()
    before_each_statement(lambda sql: next(count) == number and signal.raise_signal(sent))


def at_size(size, handler):
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def start(path, prepare):
    if pid := os.fork():
        return pid
    code = 1
    try:
        prepare()
        record_run(*run)
        code = 0
    except OvertakenError:
        code = 3
    except OutputError as error:
        code = 2 if path.name in str(error) and "full" in str(error) else 1
    except KeyboardInterrupt:
        code = 130
    finally:
        os._exit(code)


def reset(path, earlier):
    for file in path.parent.iterdir():
        file.unlink()
    if earlier:
        shutil.copy(earlier, path)


def strays(path):
    return [file.name for file in path.parent.iterdir() if file != path and file.suffix != ".bak"]


def state(path):
    """As a reader that can't write sees it: runs, observations and rejections."""
    if not path.exists():
        return None
    runs, seen, findings = (
        pyogrio.raw.read(path, layer, read_geometry=False, columns=[column])[3][0]
        for layer, column in (("runs", "run_id"), ("observations", "run_id"), ("findings", "verdict"))
    )
    with closing(connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return [len(runs), len(seen), list(findings).count("rejected")]


def main(path, raster, earlier=None):
    path, statements = Path(path), []
    reset(path, earlier)
    pipeline.record_run = lambda *arguments: run.extend(arguments) or record_run(*arguments)
    before = state(path)
    inspect_plant(raster, output=path, workers=1)
    after = state(path)
    reset(path, earlier)
    before_each_statement(statements.append)
    record_run(*run)
    sqlite3.connect = connect
    last, size = len(statements) - 1, path.stat().st_size
    # Evenly spread, and at each of the statements that open and close the transaction.
    moments = sorted({*range(0, 12, 2), *range(0, last, last // 6), *range(last - 3, last + 1)})
    sizes = [size // 4, size * 3 // 4, size - 4096]
    attempts = {
        "killed": [[lambda at=at: at_statement(at, signal.SIGKILL)] for at in moments],
        "cancelled": [[lambda at=at: at_statement(at, signal.SIGINT)] for at in moments[::5]],
        "killed in a write": [[lambda at=at: at_size(at, signal.SIG_DFL)] for at in sizes],
        "full": [[lambda at=at: at_size(at, signal.SIG_IGN)] for at in sizes],
        "raced": [[lambda: None] * 2],
    }
    outcomes = {mishap: [] for mishap in attempts}
    for mishap, writers in ((name, writers) for name in attempts for writers in attempts[name]):
        reset(path, earlier)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in [start(path, one) for one in writers]]
        left = state(path)
        backups = [state(file.rename(path.with_name("backup.gpkg"))) for file in path.parent.glob("*.bak")]
        path.with_name("backup.gpkg").unlink(missing_ok=True)
        if strays(path):
            with suppress(OvertakenError):
                record_run(*run)
        outcomes[mishap].append({"codes": codes, "left": left, "backups": backups, "strays": strays(path)})
    print(json.dumps([before, after, outcomes]))


if __name__ == "__main__":
    main(*sys.argv[1:])
