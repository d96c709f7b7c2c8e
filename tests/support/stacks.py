"""Raster stacks, opened as the algorithms open them."""

from landgrain.core.api.inputs import as_source
from landgrain.core.raster.stack import stack_layers


def open_stack(layers, feedback, detect_fill=True, keep_empty=False):
    """Stack `layers`, which are (path or source, layer name) pairs."""
    sources = [as_source(layer, detect_fill).with_layer_name(name) for layer, name in layers]
    return stack_layers(sources, feedback, keep_empty)
