"""The choices that the default estimator makes: space, smoothing, order and memory."""
