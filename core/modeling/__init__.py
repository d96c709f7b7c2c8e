"""Models: their data, features, estimators, training, files and use."""
