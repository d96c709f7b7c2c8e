"""Write dist/landgrain-<version>.zip, which QGIS installs."""

import configparser
import zipfile
from pathlib import Path

from .harness import CHECKOUT

PACKAGED_FILE_PATTERNS = (
    *("__init__.py", "metadata.txt", "LICENSE", "README.md", "CHANGELOG.md"),
    *("provider/*.py", "algorithms/**/*.py", "core/**/*.py", "core/**/*.html"),
    *("icons/*.svg", "models/*.model3", "docs/*.md", "docs/images/*"),
)


def write_zip(output_directory: Path) -> Path:
    """Write the installable plugin archive into `output_directory`, and return its path."""
    metadata = configparser.ConfigParser()
    metadata.read(CHECKOUT / "metadata.txt", encoding="utf-8")
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / f"landgrain-{metadata['general']['version']}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(
            file for pattern in PACKAGED_FILE_PATTERNS for file in CHECKOUT.glob(pattern)
        ):
            archive.write(file, "landgrain" / file.relative_to(CHECKOUT))
    return path


if __name__ == "__main__":
    print(write_zip(CHECKOUT / "dist"))
