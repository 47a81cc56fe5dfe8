"""The results folder: its record, steps, tables and migration, and where tasks run."""
