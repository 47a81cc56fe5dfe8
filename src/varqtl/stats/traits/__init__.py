"""Turn counts and fits into one value and one sampling variance per unit."""
