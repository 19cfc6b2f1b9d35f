//! Markov chain algorithms that serve every model.
