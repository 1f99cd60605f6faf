"""Meta-holograms and metalenses: their optics, the networks that design them, and their masks."""
