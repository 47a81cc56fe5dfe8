"""Where tasks run: threads or a cluster."""
