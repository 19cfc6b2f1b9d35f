"""Simulation studies that can stop and resume."""
