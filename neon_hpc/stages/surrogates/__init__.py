"""The stage `surrogate`."""
