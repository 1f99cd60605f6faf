"""The campaign file, its plan, and its run."""
