"""Each question once, as a function of a batch of draws."""
