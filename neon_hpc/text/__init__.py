"""What users write, read as data: arithmetic, units, templates, tables and pictures."""
