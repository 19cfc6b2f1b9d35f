//! The field kernels.
