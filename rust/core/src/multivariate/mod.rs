//! The model of three or more variables.
