"""Writing files: checks before the work, all-or-nothing writes, and text that is safe in spreadsheets."""

from __future__ import annotations

import errno
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import LayerError, OutputError

DISK_FULL = "can't be written: the disk is full. Free some space, or choose another place."
# A spreadsheet runs a cell that starts with one of these, also after blanks.
FORMULA = r"^(?=[\t\r]|\s*[=+\-@＝＋－＠])"


def for_spreadsheets(text: str) -> bytes:
    """Excel needs the byte order mark to read accents, and other programs are better off without it."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


@contextmanager
def explained_os_errors(path: Path, error_type: type[OutputError | LayerError] = OutputError) -> Iterator[None]:
    """Turn the system's errors into one that names the file, the cause and the remedy."""
    try:
        yield
    except OSError as error:
        cause = DISK_FULL if error.errno == errno.ENOSPC else f"can't be used: {error.strerror}. Choose another place."
        raise error_type(f"{path} {cause}") from error


def check_folder(path: Path) -> None:
    """Raise an `OutputError` unless a file can be created at `path`."""
    with explained_os_errors(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Give the name of a file.")
        if not path.parent.is_dir():
            raise OutputError(
                f"{path} can't be written: there is no folder {path.parent}. Create it, or choose another."
            )
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(b"\0")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise now what replacing this file would raise after the work, and refuse to replace one of the `inputs`."""
    check_folder(path)
    with explained_os_errors(path):
        if not path.exists():
            return
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise OutputError(f"{path} is also an input, and would be overwritten. Choose another name.")
        path.open("ab").close()


def write_atomically(path: Path, content: bytes) -> None:
    """Write through a draft, so that a full disk leaves an earlier file whole."""
    draft = path.with_name(f".{path.name}.part")
    with explained_os_errors(path):
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
