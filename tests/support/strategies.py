"""Hypothesis strategies shared by the property tests."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)
directions = st.lists(st.sampled_from(["0", "45", "90", "135"]), min_size=1, unique=True)


@st.composite
def level_images(draw, levels, max_size=13):
    """Draw an image of grey levels below `levels`, in blocks or as noise, with some NaN cells.

    At least one cell is valid.
    """
    random = np.random.default_rng(draw(seeds))
    shape = random.integers(1, max_size + 1, 2)
    block_size = draw(st.sampled_from([1, 1, 2, 5]))
    image = np.kron(random.integers(0, levels, shape), np.ones((block_size, block_size)))
    image = image[: shape[0], : shape[1]].copy()
    image[random.random(shape) < draw(st.sampled_from([0, 0, 0.1, 0.5]))] = np.nan
    image[0, 0] = levels - 1
    return image
