"""Pair the bands of CLOUDS with those of a series: by date where they have one, else by order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...errors import InputError, require
from ...raster.cell_size import resize_cells
from ...raster.masks import read_clear_mask
from ...raster.resample import find_overlap_window
from ...raster.source import Source
from ...raster.stack import Stack, resample_to_grid
from .acquisitions import Acquisition
from .band_labels import TOKEN, BandLabel, read_band_labels


def open_clear_masks(layers: Sequence[Source], image: Source, average: bool) -> Source:
    """Return the cloud masks `layers` on the grid of `image`, as each cell's cloud-free fraction.

    With `average`, finer mask cells are averaged.
    """
    for layer in layers:
        require(
            find_overlap_window(layer.grid, image.grid).cell_count,
            f"CLOUDS ({layer.label}) does not overlap {image.label[:200]}. Check their CRSs.",
        )
    align = resize_cells if average else resample_to_grid
    masks = [align(read_clear_mask(layer), image.grid) for layer in layers]
    return Stack(masks, image.grid) if len(masks) > 1 else masks[0]


def pair_cloud_bands(
    layers: Sequence[Source],
    acquisitions: Sequence[Acquisition],
    used: Sequence[Acquisition],
    input_band_count: int,
) -> list[int]:
    """Return the index of the cloud mask band in `layers` for each image band in `used`.

    Bands are matched by date if the masks have dates, and else by their order in `acquisitions`, of
    which `used` is a subset.
    """
    labels = [label for layer in layers for label in read_band_labels(layer)]
    if all(label.timestamp for label in labels) and len({label.timestamp for label in labels}) > 1:
        return _pair_by_date(labels, used)
    indices = _pair_by_order(len(labels), acquisitions, input_band_count)
    if not all(label.timestamp for label in labels):
        for acquisition in used:
            label = labels[indices[acquisition]]
            require(
                not label.timestamp or label.timestamp[:10] in _get_dates(acquisition),
                f"Only some bands of CLOUDS have a date, and {label.text[:100]} is at the position "
                f"of {acquisition.date}. Date all of them, or give them in the order of INPUT.",
            )
    return [indices[acquisition] for acquisition in used]


def _get_dates(acquisition: Acquisition) -> tuple[str, ...]:
    """Return the dates that the cloud mask of `acquisition` may have, in order of precedence."""
    return acquisition.label.timestamp[:10], acquisition.timestamp[:10], acquisition.date


def _pair_by_order(
    cloud_band_count: int, acquisitions: Sequence[Acquisition], input_band_count: int
) -> dict[Acquisition, int]:
    """Map each acquisition to the index of its CLOUDS band, by band order.

    CLOUDS must have one band per acquisition, per band of INPUT, or per date.
    """
    if cloud_band_count == len(acquisitions):
        return {acquisition: index for index, acquisition in enumerate(acquisitions)}
    if cloud_band_count == input_band_count:
        return {acquisition: acquisition.band_index for acquisition in acquisitions}
    dates = list(dict.fromkeys(acquisition.date for acquisition in acquisitions))
    require(
        cloud_band_count == len(dates),
        f"CLOUDS has {cloud_band_count} bands for {len(dates)} dates. Give one for each date, or "
        "give one mask for all dates as MASK.",
    )
    return {acquisition: dates.index(acquisition.date) for acquisition in acquisitions}


def _pair_by_date(labels: Sequence[BandLabel], acquisitions: Sequence[Acquisition]) -> list[int]:
    """Return, for each acquisition, the index in `labels` of the cloud mask with its date.

    Several masks of one date are distinguished by the similarity of their names to the scene name.
    """
    indices_by_date = defaultdict(list)
    for index, label in enumerate(labels):
        indices_by_date[label.timestamp[:10]].append(index)
    # Among the masks of its date, a scene matches those that share most tokens with its name.
    scenes_by_masks: dict[tuple[int, ...], list[Acquisition]] = defaultdict(list)
    for acquisition in acquisitions:
        dates = [date for date in _get_dates(acquisition) if date in indices_by_date]
        require(
            dates,
            f"CLOUDS has no band dated {acquisition.date}, which is a date of INPUT. Its bands are "
            f"paired by date, and run from {min(indices_by_date)} to {max(indices_by_date)}. Add "
            "that mask, or correct the dates.",
        )
        scores = {
            index: _count_shared_tokens(acquisition.label, labels[index])
            for index in indices_by_date[dates[0]]
        }
        best_masks = tuple(
            index for index, score in scores.items() if score == max(scores.values())
        )
        scenes_by_masks[best_masks].append(acquisition)

    pairs: dict[Acquisition, int] = {}
    for masks, scenes in scenes_by_masks.items():
        similarities = {_count_shared_tokens(scene.label, labels[masks[0]]) for scene in scenes}
        if len(masks) == len(scenes):
            pairs.update(zip(scenes, masks, strict=True))
        elif len(masks) == len(similarities) == 1:  # one cloud mask serves all these scenes
            pairs.update(dict.fromkeys(scenes, masks[0]))
        else:
            raise InputError(
                f"On {scenes[0].date}, CLOUDS has {len(masks)} band(s) for {len(scenes)} scene(s) "
                "of INPUT. Give one for each scene, named like that scene."
            )
    return [pairs[acquisition] for acquisition in acquisitions]


def _count_shared_tokens(first: BandLabel, second: BandLabel) -> int:
    """Count the words that two bands' names share, plus 1 if their timestamps are equal."""
    first_tokens, second_tokens = (
        {label.timestamp, *TOKEN.findall(label.text.lower())} for label in (first, second)
    )
    return len(first_tokens & second_tokens)
