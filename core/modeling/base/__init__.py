"""The interface that all models implement, and the description of their input bands."""
