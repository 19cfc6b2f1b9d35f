"""A margin from a SciPy family, whose parameters are learned."""
