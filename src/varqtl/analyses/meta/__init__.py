"""Cohorts combined into one scan, from statistics that hold nothing of any one donor."""
