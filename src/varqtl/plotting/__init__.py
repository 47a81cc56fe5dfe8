"""The plots that several analyses share, and the pictures and tables of the report."""
