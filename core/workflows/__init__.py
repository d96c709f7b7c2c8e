"""The methods: each has its settings, a short use of the shared parts, and its report."""
