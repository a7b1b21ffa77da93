"""Builds the plugin's zip from a checkout: `python build_zip.py FOLDER`. This file is not part of it."""

from __future__ import annotations

import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
NAME = "pv_inspection"
# The QGIS plugin repository's limit.
MAX_BYTES = 25_000_000


def contents() -> dict[Path, Path]:
    """Each file's place in the plugin's folder, and where it is in the checkout."""
    plugin = {Path(path.name): path for path in (ROOT / "qgis_plugin").iterdir() if path.name != "build_zip.py"}
    about = {Path(name): ROOT / name for name in ("metadata.txt", "LICENSE")}
    core = {"core" / path.relative_to(ROOT): path for path in [ROOT / "pyproject.toml", *(ROOT / "pv_gis").rglob("*")]}
    return {
        place: path
        for place, path in sorted({**plugin, **about, **core}.items())
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in place.parts)
    }


def build_zip(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{NAME}.zip"
    with ZipFile(target, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for place, path in contents().items():
            archive.write(path, (NAME / place).as_posix())
    return target


if __name__ == "__main__":
    built = build_zip(Path(sys.argv[1]))
    size = built.stat().st_size
    print(f"{built} ({size / 1e6:.1f} MB). In QGIS: Plugins, Manage and Install Plugins, Install from ZIP.")
    if size > MAX_BYTES:
        sys.exit(f"That is over the plugin repository's limit of {MAX_BYTES / 1e6:.0f} MB.")
