"""Benchmarks of speed, memory and accuracy against other programs. Run with `make bench`."""
