"""Dirichlet mixtures of permutation densities."""
