//! The birkhoff kernels.
