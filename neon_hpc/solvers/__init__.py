"""A problem goes in, arrays come out."""
