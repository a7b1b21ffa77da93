"""Install one conda-forge package where there is no conda: `python conda_forge.py SPEC FOLDER`.

Set-up gets a newer Python this way, and ./run gets micromamba. It needs py-rattler, and never runs inside QGIS.
"""

import asyncio
import sys


async def install_package(spec: str, folder: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], spec.split(), virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_package(*sys.argv[1:]))
