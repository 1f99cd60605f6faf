"""`kind: pictures`: images, decoded once to one size."""
