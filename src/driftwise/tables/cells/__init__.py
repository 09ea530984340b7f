"""Cells as numbers, truth values and episode labels."""
