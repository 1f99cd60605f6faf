"""What the stages `pictures`, `designer` and `design` share."""
