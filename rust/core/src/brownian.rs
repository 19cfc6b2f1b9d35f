//! The brownian kernels.
