"""The algorithms that `train` can run, one file each. `algorithm.py` says what a new one must supply."""
