"""The credible sets of the hits."""
