//! The mixture kernels.
