//! The margins kernels.
