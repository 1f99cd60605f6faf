"""`kind: sweep`: one problem, solved for many cases."""
