"""Time algorithms through `processing.run` in the current process."""

import os
import tempfile
import time
from functools import cache
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingFeedback

from .measure import get_scratch_directory


@cache
def start_qgis() -> tuple[object, ...]:
    """Start headless QGIS once, and return (application, plugin), which the cache keeps alive."""
    import landgrain

    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QgsApplication([], False, str(get_scratch_directory()))
    application.initQgis()
    plugin = landgrain.classFactory(None)
    plugin.initProcessing()
    return application, plugin


class TimingFeedback(QgsProcessingFeedback):
    """Records the time of each cancellation check and of each progress update."""

    def __init__(self) -> None:
        super().__init__()
        self.poll_times, self.progress_times = [time.perf_counter()], [time.perf_counter()]
        self.progressChanged.connect(lambda _: self.progress_times.append(time.perf_counter()))

    @property
    def seconds(self) -> float:
        """The wall time from the first to the last entry of `poll_times`."""
        return self.poll_times[-1] - self.poll_times[0]

    def isCanceled(self) -> bool:  # noqa: N802
        """Record the time of this cancellation check in `poll_times`, and return False."""
        self.poll_times.append(time.perf_counter())
        return False


def run_in_processing(algorithm: str, parameters: dict[str, object]) -> TimingFeedback:
    """Run `algorithm` with `processing.run`, and return the feedback that recorded its timing.

    `{out}` in a parameter value is replaced with a temporary output directory.
    """
    start_qgis()
    import processing

    # A new directory each time, so that deleting the previous output is not timed.
    with tempfile.TemporaryDirectory(dir=get_scratch_directory()) as output_directory:
        values = {
            key: str(value).replace("{out}", output_directory)
            if isinstance(value, str | Path)
            else value
            for key, value in ({"OUTPUT": "{out}/map.tif"} | parameters).items()
        }
        feedback = TimingFeedback()
        processing.run(f"landgrain:{algorithm}", values, feedback=feedback)
        for times in (feedback.poll_times, feedback.progress_times):
            times.append(time.perf_counter())
    return feedback
