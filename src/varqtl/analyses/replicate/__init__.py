"""Look the hits up in other studies."""
