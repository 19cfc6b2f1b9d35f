"""The Brownian prior on copulas."""
