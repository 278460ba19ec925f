"""A lab's own readings, from a table as people type it. A wrong pair is worse than an error, so little is guessed."""
