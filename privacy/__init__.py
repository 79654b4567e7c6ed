"""Privacy mechanisms. Nothing here knows about health."""
