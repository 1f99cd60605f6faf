"""Stage kinds: the only place where physics meets the runtime and the store."""
