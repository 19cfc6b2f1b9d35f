//! The permutations kernels.
