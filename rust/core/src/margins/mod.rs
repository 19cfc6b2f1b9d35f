//! Random margins: draws that are expanded only where they are asked, and moves on them.

pub mod chain;
pub mod coupled;
pub mod cuts;
pub mod descent;
pub mod layout;
pub mod measures;
pub mod surface;

use crate::numeric::ln;

/// A finite logarithm, so that a chain that starts where the data are impossible is led out.
#[inline(always)]
fn log_density(density: f64) -> f64 {
    let bounded = if density > 1e-300 {
        density.min(1e300)
    } else {
        1e-300
    };
    ln(bounded)
}
