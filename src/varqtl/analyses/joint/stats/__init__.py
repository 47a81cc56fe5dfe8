"""The joint model. It takes arrays, and knows nothing of files or tables."""
