//! The series kernels.
