//! The variates of `numeric`, under a second name.

pub use crate::numeric::variates::*;
