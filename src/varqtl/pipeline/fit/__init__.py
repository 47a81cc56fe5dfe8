"""`fit`: from cells to the store and the fits."""
