"""Test whether a binary proxy map lies near known sites more often than by chance."""
