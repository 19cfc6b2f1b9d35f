//! The law of a Dirichlet mean.
