"""Contingency tables with known margins."""
