"""Means, totals and class areas with confidence intervals."""
