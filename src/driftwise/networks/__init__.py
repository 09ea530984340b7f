"""Networks that run in NumPy, and their training in JAX."""
