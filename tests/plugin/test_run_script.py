"""./run's own logic, in a copy, with a stand-in for micromamba that installs in no time."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Like the real one, it leaves an empty history until it has finished.
MICROMAMBA = """#!/bin/sh
echo "$1" >>"$CALLS"
mkdir -p "$5/conda-meta" "$5/bin"
touch "$5/conda-meta/history"
[ -z "$INTERRUPT" ] || exit 137
for name in python qgis_process; do printf '#!/bin/sh\\n' >"$5/bin/$name"; chmod +x "$5/bin/$name"; done
echo finished >"$5/conda-meta/history"
"""


@pytest.fixture
def run(tmp_path):
    checkout, tools = tmp_path / "a checkout", tmp_path / "tools"
    for folder in (checkout, tools):
        folder.mkdir()
    for name in ("run", "environment.yml"):
        shutil.copy(ROOT / name, checkout)
    (tools / "micromamba").write_text(MICROMAMBA)
    (tools / "micromamba").chmod(0o755)

    def call(*command, **variables):
        variables |= {"PATH": f"{tools}:{os.defpath}", "CALLS": str(tmp_path / "calls")}
        return subprocess.run([checkout / "run", *command], cwd=tmp_path, env=variables, capture_output=True, text=True)

    return call


def test_interrupted_setup_is_not_taken_for_a_finished_one(run, tmp_path):
    interrupted = run("echo", "ran", INTERRUPT="yes")
    assert (interrupted.returncode, interrupted.stdout) == (137, "")
    assert run("echo", "ran").stdout == "ran\n"
    assert (tmp_path / "calls").read_text().split() == ["create", "create"]


def test_once_set_up_it_only_runs_the_command_where_it_was_called(run, tmp_path):
    run("true")
    done = run("sh", "-c", "pwd; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, f"{tmp_path}\n", "")
    assert (tmp_path / "calls").read_text().split() == ["create"]


def test_changed_package_list_updates_the_environment_in_place(run, tmp_path):
    run("true")
    with (tmp_path / "a checkout" / "environment.yml").open("a") as file:
        file.write("  - another\n")
    run("true")
    assert (tmp_path / "calls").read_text().split() == ["create", "install"]
