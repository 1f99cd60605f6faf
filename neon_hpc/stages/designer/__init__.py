"""`kind: designer`: the training of a network that designs holograms."""
