"""The compiled test of a window: each variant's score, and the permutations."""
