//! Densities 1 + g(u) h(v), where g and h are centred functions of two Brownian paths.

pub mod chain;
pub mod grid;
mod likelihood;
mod local;
pub mod model;
mod path;
mod readings;
mod renewal;
mod signs;
pub mod steps;
