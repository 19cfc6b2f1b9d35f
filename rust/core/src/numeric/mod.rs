//! Elementary functions, vectors and random variates.
