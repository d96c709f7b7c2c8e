"""Map ordination axes, diversity, vegetation types and species from a species table."""
