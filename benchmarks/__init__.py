"""Measurements, side by side with peers. None of this is a test."""
