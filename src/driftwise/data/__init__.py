"""Trajectories, the readers that build them, and the saved-file container."""
