"""The least and the greatest answers over all joint laws with given margins."""
