"""Tables, pictures and files for people, from a store or a problem."""
