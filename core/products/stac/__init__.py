"""Find scenes in a STAC catalog, and download the blocks of their files that a study area needs."""
