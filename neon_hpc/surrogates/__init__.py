"""Models that stand in for a solver, and the intervals that say how far to trust them."""
