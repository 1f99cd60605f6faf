"""`kind: surrogate`: ensembles that are trained, calibrated and tested."""
