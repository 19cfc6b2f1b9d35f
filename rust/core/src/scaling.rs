//! The scaling kernels.
