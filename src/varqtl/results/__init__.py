"""Opening a folder."""
