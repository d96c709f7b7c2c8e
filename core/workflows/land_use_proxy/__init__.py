"""Find a land use from one training area, by Spatial Relational Post Classification (SRPC)."""
