"""Run the tutorial in the QGIS desktop application, and take the manual's screenshots.

It installs the zip into an empty profile, and saves a screenshot of every dialog in build/desktop.
"""

import os
import subprocess
import sys

from osgeo import gdal

from .harness import CHECKOUT, create_scratch_directory
from .landscape import Savanna
from .package import write_zip


def main() -> None:
    """Start QGIS with desktop_walk.py in an empty profile, and exit with its status."""
    gdal.UseExceptions()
    work_directory = create_scratch_directory()
    screenshot_directory = CHECKOUT / "build" / "desktop"
    Savanna().save(work_directory / "data")
    screenshot_directory.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        "QT_QPA_PLATFORM": "xcb",
        "LANDGRAIN_ZIP": str(write_zip(work_directory)),
        "LANDGRAIN_CHECKOUT": str(CHECKOUT),
        "QGIS_PLUGINPATH": "",
    }
    settings_path = work_directory / "settings.ini"
    settings_path.write_text(
        "[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n[app]\nnews-feed\\items\\httpsfeedqgisorg\\enabled=false\n"
    )
    command = [
        "qgis",
        "--nologo",
        "--noversioncheck",
        "--profiles-path",
        work_directory,
        "--globalsettingsfile",
        settings_path,
    ]
    command += ["--code", CHECKOUT / "tools" / "desktop_walk.py"]
    sys.exit(
        subprocess.run(
            command, env=environment, cwd=work_directory / "data", timeout=1500
        ).returncode
    )


if __name__ == "__main__":
    main()
