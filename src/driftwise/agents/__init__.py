"""Deep agents: CT-SAC and CT-TD3. Only `learner` imports JAX, so a saved agent needs NumPy alone."""
