"""What all trained networks share: precision, shared training, and model files."""
