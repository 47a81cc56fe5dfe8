"""The QTLs near each gene."""
