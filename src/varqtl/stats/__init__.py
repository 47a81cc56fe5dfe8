"""The statistics that several analyses share. They take arrays, and know nothing of files."""
