"""Pairs of dates with a known change of woody cover."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from landgrain.core import upscale_plots
from tools.landscape import SPECTRA, Savanna


class Scene(NamedTuple):
    image: np.ndarray
    cover: np.ndarray  # percent
    endmember: np.ndarray  # the spectrum of full cover


def make_scene(seed, side=48):
    """Return a savanna `Scene` whose cover includes noise that the bands do not explain.

    A fitted model's predictions therefore shrink towards the mean.
    """
    land, rng = Savanna(side, seed, farms=0), np.random.default_rng(seed)
    cover = (100 * land.cover[0] + 10 * make_random_field(land.cover[0].shape, 1, rng)).clip(0, 100)
    return Scene(land.image, cover, np.array(SPECTRA["woody"]))


def make_random_field(shape, sigma, rng):
    """Return Gaussian-smoothed noise with mean 0 and standard deviation 1."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return (field - field.mean()) / field.std()


def fit_model(scene, rng, plot_count=60, **options):
    """Return a model of the scene's percent cover, fitted to `plot_count` random cells."""
    plots = rng.choice(np.argwhere(np.isfinite(scene.cover)), plot_count, replace=False)
    fields = {"woody": scene.cover[tuple(plots.T)]}
    return upscale_plots(scene.image, plots, fields, units="percent", **options).details.model


def select_changed_cells(scene, fraction, rng):
    """Return a spatially clustered boolean mask that selects `fraction` of the cells."""
    field = make_random_field(scene.cover.shape, 4, rng)
    return (field.argsort(axis=None).argsort() < fraction * field.size).reshape(field.shape)


def mix_with_endmember(scene, is_changed, fraction):
    """Simulate a cover increase by linear spectral mixing, and return the new image and cover.

    In each changed cell, `fraction` of the area takes the spectrum of full cover.
    """
    weights = fraction * is_changed
    image = scene.image + weights * (scene.endmember[:, None, None] - scene.image)
    return image, scene.cover + weights * (100 - scene.cover)


def replace_with_open_cells(scene, is_changed, rng):
    """Return the later image and cover, with changed cells copied from cells of low cover."""
    donors = np.argwhere(scene.cover <= np.nanquantile(scene.cover, 0.4))
    is_changed = is_changed & np.isfinite(scene.cover)
    rows, columns = rng.choice(donors, is_changed.sum()).T
    image, cover = scene.image.copy(), scene.cover.copy()
    image[:, is_changed], cover[is_changed] = image[:, rows, columns], cover[rows, columns]
    return image, cover


def add_noise(image, rng, level=0.05):
    """Return `image` plus Gaussian noise of `level` times each band's standard deviation."""
    return image + level * np.nanstd(image, (1, 2), keepdims=True) * rng.normal(size=image.shape)


def change_illumination(image, rng):
    """Apply a random gain and offset that are correlated between the bands."""
    band_std = np.nanstd(image, (1, 2), keepdims=True)
    gain = rng.uniform(0.85, 1.2) + rng.normal(0, 0.03, band_std.shape)
    return gain * image + band_std * (rng.normal(0, 0.3) + rng.normal(0, 0.1, band_std.shape))
