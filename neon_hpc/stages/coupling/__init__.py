"""`kind: coupling`: learn from solved patches what neighbours do to the light of a library's pillars."""
