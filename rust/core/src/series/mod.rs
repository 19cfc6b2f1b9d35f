//! Densities 1 + Σ U_d g_d(u) h_d(v): their functions, and the posterior of the coefficients.

pub mod basis;
pub mod likelihood;
pub mod prior;
pub mod sampler;
