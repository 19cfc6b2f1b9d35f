//! What the Markov chains of every model share: Hamiltonian moves, their tuning, and annealing.

mod anneal;
mod hamiltonian;
mod step_size;
mod target;

pub use anneal::{Tempered, anneal, powers};
pub use hamiltonian::{Flow, Hamiltonian, Momentum, Transition};
pub use step_size::StepSize;
#[cfg(test)]
pub use target::gradient_error;
pub use target::{Point, Target};
