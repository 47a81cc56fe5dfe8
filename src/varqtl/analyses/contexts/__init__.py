"""QTLs that depend on a cell state, a condition or a property of donors."""
