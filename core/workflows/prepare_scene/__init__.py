"""Convert Landsat and Sentinel-2 products to cloud-masked reflectance and spectral indices."""
