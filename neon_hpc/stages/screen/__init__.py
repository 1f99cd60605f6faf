"""`kind: screen`: the best designs by a surrogate, confirmed by the solver."""
