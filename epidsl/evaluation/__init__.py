"""From predictions to what a reviewer reads: intervals, scores, comparisons and findings."""
