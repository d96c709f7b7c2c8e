"""Gain and loss between two dates."""
