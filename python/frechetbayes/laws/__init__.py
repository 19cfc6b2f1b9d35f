"""Laws of answers: draws, and the closed forms."""
