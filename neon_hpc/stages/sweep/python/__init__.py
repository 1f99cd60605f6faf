"""`kind: python`: a function of the user's as a problem."""
