"""Scores, their uncertainty, and comparisons between methods."""
