"""Trends and abrupt breaks in a series of years, for each cell and each zone."""
