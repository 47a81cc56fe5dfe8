"""`map`: from fits or bulk phenotypes to the QTL table."""
