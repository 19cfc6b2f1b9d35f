//! The rearrangement algorithm, for bounds on a sum of risks.
