"""Where tasks run: threads, helper processes or a cluster."""
