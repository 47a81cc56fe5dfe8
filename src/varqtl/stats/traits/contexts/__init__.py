"""Traits whose QTLs are interactions with a context, and the states that cells are in."""
