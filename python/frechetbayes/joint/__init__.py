"""Sklar's theorem: a copula and two margins."""
