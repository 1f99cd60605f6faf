"""`kind: design`: holograms and lenses for given targets."""
