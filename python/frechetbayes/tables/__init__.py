"""Contingency tables of any number of variables, with known, estimated or unknown margins."""
