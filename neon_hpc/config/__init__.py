"""A YAML file as checked settings, with errors that name their line."""
