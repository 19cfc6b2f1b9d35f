//! Elementary functions, linear algebra and random variates for the inner loops of every model.

mod elementary;
mod linear;
pub mod variates;

pub use elementary::{exp, ln};
pub use linear::{add_scaled, dot, factorise, larger, log_diagonal, solve_lower, solve_upper};
