"""The names of the model files of release 0.1.0."""

KINDS = ("kmeans", "idw", "linear", "srpc", "trees", "trees_median")
