"""`compare`: from cells to the table of differences between conditions."""
