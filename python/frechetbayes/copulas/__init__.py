"""Fixed copulas."""
