"""Limits on the size of the training data, which keep a fit within 1.5 GB of memory."""

MAX_PLOTS = 100_000
MAX_SAMPLES = 1_000_000  # cells sampled from reference rasters
MAX_VALUES = 25_000_000  # the number of samples times the number of features
MAX_FIELDS = 1024
