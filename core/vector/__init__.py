"""Vector inputs (plots, sites, areas and zones), their rasterization, and result tables."""
