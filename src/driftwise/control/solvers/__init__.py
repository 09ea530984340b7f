"""Ways to solve H(V) = 0, one file each behind `base.Solver`, and the discretisations that they use."""
