"""Default results of seeded random problems, set against a second method or a closed form."""
