"""`kind: table`: results that were made elsewhere."""
