"""Every common variant against every gene that is far from it."""
