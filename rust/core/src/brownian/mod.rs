//! Densities 1 + g(u) h(v), where g and h are centred functions of two Brownian paths.

pub mod chain;
pub mod grid;
mod likelihood;
mod path;
pub mod steps;
