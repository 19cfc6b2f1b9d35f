//! The kernels of priors on tables.
