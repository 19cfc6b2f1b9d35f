"""Priors on copulas, and on tables."""
