"""Read Landsat, Sentinel-2 and HLS products, from the agencies' files or a STAC catalog."""
