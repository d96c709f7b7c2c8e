"""The accuracy, class areas or mean of any map, from a probability sample of plots."""
