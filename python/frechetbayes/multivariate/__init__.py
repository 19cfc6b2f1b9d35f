"""Three or more variables, and unordered categories, under a mixture prior on their copula."""
