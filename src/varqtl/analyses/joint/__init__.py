"""Groups together: which genes have a QTL, and in which groups it acts."""
