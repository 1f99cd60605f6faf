"""`kind: simulate`: designs as Maxwell's equations see them, solved in tiles."""
