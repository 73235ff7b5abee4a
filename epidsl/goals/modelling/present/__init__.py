"""What the presenters of `forecast`, `regress` and `classify` share."""
