//! The weights kernels.
