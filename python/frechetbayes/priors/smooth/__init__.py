"""The smooth prior: a Gaussian field on normal scores, scaled to exact margins."""
