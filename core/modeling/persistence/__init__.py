"""The model file, and its migrations from earlier formats."""
