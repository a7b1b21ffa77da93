"""Prints what the core needs from pip: `python requirements.py PYPROJECT [EXTRA]`.

Set-up runs it in the new environment, where it doubles as a check: these imports fail in a Python older than 3.11,
and in one that has lost the libraries that QGIS lent it.
"""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    tomllib, *_ = map(import_module, ("tomllib", "pip", "sqlite3", "ssl"))
    project = tomllib.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["project"]
    extras = [requirement for extra in sys.argv[2:] for requirement in project["optional-dependencies"][extra]]
    print(*project["dependencies"], *extras, sep="\n")
