"""Plots and pages, from plain arrays."""
