"""Summaries, plots, checks and the comparison of posteriors."""
