//! The checkerboard kernels.
