"""Margins: known, random and unknown."""
