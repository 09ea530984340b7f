"""Optimal control: problems, the Hamiltonian, and its solvers."""
