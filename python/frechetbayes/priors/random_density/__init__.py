"""A prior on copulas that the user can sample."""
