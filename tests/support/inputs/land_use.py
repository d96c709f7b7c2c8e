"""Inputs shared by the unit and QGIS tests of land use."""

import numpy as np
from scipy import ndimage


def compute_reference_similarity(classes, masks, cell_size=(1, 1), stretch=1, salience="equal"):
    """Return each cell's SRPC similarity, from 0 to 1, computed naively with SciPy.

    It is the weighted fraction of a training mask's classes that lie as near to the cell as they do
    within that mask, maximized over `masks`.
    """
    similarity, is_valid = np.zeros(classes.shape), ~np.isnan(classes)
    for mask in masks:
        training_classes = np.unique(classes[mask & is_valid])
        satisfied_weight, total_weight = np.zeros(classes.shape), 0
        for to_class in training_classes:
            distance = ndimage.distance_transform_edt(classes != to_class, cell_size)
            enrichment = np.mean(classes[mask & is_valid] == to_class) / np.mean(
                classes[is_valid] == to_class
            )
            weight = enrichment if salience == "distinctive" else 1
            total_weight += weight
            for from_class in training_classes:
                satisfied_weight += weight * (
                    (classes == from_class)
                    & (distance <= stretch * distance[mask & (classes == from_class)].max() + 1e-7)
                )
        similarity = np.maximum(similarity, satisfied_weight / (total_weight or 1))
    return np.where(is_valid, similarity, np.nan)
