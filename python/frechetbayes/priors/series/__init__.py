"""The series prior on copulas."""
