"""Batches of draws: the array protocols that every question is written against.

A fixed coupling is a batch of one. Arguments have shape (1, n), when all the draws are asked
about the same n points, or (size, n), when each has its own. Results have shape (size, n); a
batch of one answers with as many rows as it is given. Arguments are checked and free of NaN.
"""
