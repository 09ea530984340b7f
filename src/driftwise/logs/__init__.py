"""`Trajectories`, what happens between their rows, and passes over them."""
