"""Match the bands of an input raster to the bands that a model was fitted on."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ...errors import require
from ...feedback import Feedback
from ...products.names import get_common_name
from ...text_format import format_list


def match_bands(
    input_names: Sequence[str],
    model_names: Sequence[str],
    input_label: str,
    strict: bool,
    feedback: Feedback,
) -> list[int]:
    """Return the index of the input band for each of the model's bands.

    Bands are matched by the first rule that applies: identical names, spectral band, a token that
    is unique to one name on each side, and position. With `strict`, names that contradict a match
    by position raise `InputError`.
    """
    comparison = (
        f"The model needs {_format_bands(model_names)}, and {input_label} has "
        f"{_format_bands(input_names)}."
    )
    band_count = len(model_names)
    require(len(input_names) == band_count, f"{comparison} Give it the same bands.")
    default_names = [f"b{index + 1}" for index in range(band_count)]
    are_named = default_names not in (list(input_names), list(model_names))
    if are_named and len(set(input_names)) == band_count and set(input_names) == set(model_names):
        return [input_names.index(name) for name in model_names]

    # Satellites number their bands differently: B4 is nir on Landsat 7, and red on Landsat 8.
    model_bands = [get_common_name(name) for name in model_names]
    input_bands = [get_common_name(name) for name in input_names]
    if all(len(set(bands) - {""}) == band_count for bands in (model_bands, input_bands)):
        if set(model_bands) == set(input_bands):
            return [input_bands.index(band) for band in model_bands]
        require(
            not strict,
            f"The model needs {_format_bands(model_bands)}, and {input_label[:200]} has "
            f"{_format_bands(input_bands)}. Give it the same bands, or set CHECK_BANDS=false.",
        )

    model_tokens = _find_unique_tokens(model_names)
    input_tokens = _find_unique_tokens(input_names)
    common_tokens = model_tokens.keys() & input_tokens.keys()
    index_pairs = {(model_tokens[token], input_tokens[token]) for token in common_tokens}
    model_indices = {model_index for model_index, _ in index_pairs}
    input_indices = {input_index for _, input_index in index_pairs}
    if len(index_pairs) == len(model_indices) == len(input_indices) == band_count:
        return [input_index for _, input_index in sorted(index_pairs)]
    require(
        not strict or all(model_index == input_index for model_index, input_index in index_pairs),
        f"{comparison} Some names match at different band positions, so reorder or rename the "
        "bands. If the order is right, set CHECK_BANDS=false.",
    )

    if band_count > 1 and not list(input_names) == list(model_names) == default_names:
        reason = "differ" if model_tokens and input_tokens else "are blank or repeated"
        feedback.warn(f"Band names {reason}, so bands are matched by position. {comparison}")
    return list(range(band_count))


def _find_unique_tokens(names: Sequence[str]) -> dict[str, int]:
    """Map each token that occurs in only one of `names` to the index of that name."""
    token_sets = [_tokenize_band_name(name) for name in names]
    token_counts = Counter(token for tokens in token_sets for token in tokens)
    return {
        token: index
        for index, tokens in enumerate(token_sets)
        for token in tokens
        if token_counts[token] == 1
    }


def _tokenize_band_name(name: str) -> set[str]:
    """Return the lowercase name, and its words and band codes, such as "red" or "b8a"."""
    if re.fullmatch(r"b\d+", name):  # the default name of an unnamed band
        return set()
    spaced_name = name.lower().replace("_", " ")
    return {name.lower(), *re.findall(r"[^\W\d_]{2,}|\b[^\W\d_]\d+\w?\b", spaced_name)}


def _format_bands(names: Sequence[str]) -> str:
    """Return the count and the abbreviated list of `names`, such as "2 bands (red, nir)"."""
    noun = "band" if len(names) == 1 else "bands"
    return f"{len(names)} {noun} ({format_list(names, 8, 24)})"
