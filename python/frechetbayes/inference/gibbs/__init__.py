"""The posterior from pairs, when a margin is random or unknown and so is sampled too."""
