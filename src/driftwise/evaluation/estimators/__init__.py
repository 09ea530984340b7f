"""From the equations of a log to coefficients and their covariance."""
