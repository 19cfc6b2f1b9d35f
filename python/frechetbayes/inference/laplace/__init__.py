"""The fast approximation under margins that move, and under a sampling design."""
