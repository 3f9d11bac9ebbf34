"""`make sweep`: every setting and every interruption of a change, under a busy queue. docs/sweep.md has the method."""
