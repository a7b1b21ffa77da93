"""Writes that are killed, cancelled, out of space or raced: `python mishaps.py FILE [EARLIER]`.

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
from contextlib import closing
from pathlib import Path

import pyogrio
from registers import again

from pv_gis.errors import OutputError
from pv_gis.geopackage.access import write_result

NEW = again(modules=200)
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
        write_result(NEW, path)
        code = 0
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
    return [file.name for file in path.parent.iterdir() if file != path]


def state(path):
    """As a reader that can't write sees it: modules, observations and rejections."""
    if not path.exists():
        return None
    panels, seen, findings = (
        pyogrio.raw.read(path, layer, read_geometry=False, columns=[column])[3][0]
        for layer, column in (("panels", "tier"), ("observations", "run_id"), ("findings", "verdict"))
    )
    with closing(connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return [len(panels), len(seen), list(findings).count("rejected")]


def main(path, earlier=None):
    path, statements = Path(path), []
    reset(path, earlier)
    before_each_statement(statements.append)
    write_result(NEW, path)
    sqlite3.connect = connect
    last, size = len(statements) - 1, path.stat().st_size
    # Evenly spread, and at each of the statements that open and close the transaction.
    moments = sorted({*range(8), *range(0, last, last // 10), *range(last - 3, last + 1)})
    sizes = [size // 4, size // 2, size * 3 // 4, size - 4096]
    attempts = {
        "killed": [[lambda at=at: at_statement(at, signal.SIGKILL)] for at in moments],
        "cancelled": [[lambda at=at: at_statement(at, signal.SIGINT)] for at in moments[::5]],
        "killed in a write": [[lambda at=at: at_size(at, signal.SIG_DFL)] for at in sizes],
        "full": [[lambda at=at: at_size(at, signal.SIG_IGN)] for at in sizes],
        "raced": [[lambda: None] * 2] * 3,
    }
    outcomes = {mishap: [] for mishap in attempts}
    for mishap, writers in ((name, writers) for name in attempts for writers in attempts[name]):
        reset(path, earlier)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in [start(path, one) for one in writers]]
        left = state(path)
        if strays(path):
            write_result(NEW, path)
        outcomes[mishap].append({"codes": codes, "left": left, "strays": strays(path)})
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
