"""Run algorithms through `processing.run`, and capture their log."""

from pathlib import Path

import processing
import pytest
from qgis.core import QgsProcessingException, QgsProcessingFeedback

from tools.files import read_raster

# The algorithms whose OUTPUT is a table instead of a raster.
TABLE_ALGORITHMS = (
    "evaluateproxy",
    "estimatetotals",
    "assessaccuracy",
    "planplots",
    "findpatches",
    "polygontextures",
)


class RecordingFeedback(QgsProcessingFeedback):
    """Feedback that collects info and warning messages in `lines`."""

    def __init__(self):
        super().__init__()
        self.lines = []

    def pushInfo(self, text):  # noqa: N802
        self.lines.append(text)

    pushWarning = pushInfo  # noqa: N815


def convert_paths_to_strings(value):
    if isinstance(value, list):
        return [convert_paths_to_strings(item) for item in value]
    return str(value) if isinstance(value, Path) else value


class Runner:
    """Runs a Landgrain algorithm by name. OUTPUT defaults to a new file in `output_directory`."""

    def __init__(self, output_directory):
        self.output_directory = output_directory
        self.run_count = 0

    def __call__(self, algorithm, feedback=None, **parameters):
        """Run `algorithm` through Processing, and return its results dict."""
        self.run_count += 1
        suffix = "gpkg" if algorithm in TABLE_ALGORITHMS else "tif"
        parameters.setdefault("OUTPUT", self.output_directory / f"output_{self.run_count}.{suffix}")
        self.feedback = feedback or RecordingFeedback()
        values = {name: convert_paths_to_strings(value) for name, value in parameters.items()}
        return processing.run(f"landgrain:{algorithm}", values, feedback=self.feedback)

    @property
    def log(self):
        """The info and warning messages of the latest run, one per line."""
        return "\n".join(self.feedback.lines)

    def read_output(self, algorithm, **parameters):
        """Run `algorithm`, and return its OUTPUT raster as a (band, row, column) array."""
        return read_raster(self(algorithm, **parameters)["OUTPUT"])

    def get_error_message(self, algorithm, **parameters):
        """Run an algorithm that must fail, and return its error message.

        Also assert that the message is short, and that no output file remains.
        """
        existing_paths = set(self.output_directory.iterdir())
        with pytest.raises(QgsProcessingException) as exception_info:
            self(algorithm, **parameters)
        message = str(exception_info.value)
        assert "Traceback" not in message
        assert len(message) < 600
        assert {
            path
            for path in set(self.output_directory.iterdir()) - existing_paths
            if "output" in path.name
        } == set()
        return message
