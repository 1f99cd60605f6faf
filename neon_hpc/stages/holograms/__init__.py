"""The stages `pictures`, `designer` and `design`."""
