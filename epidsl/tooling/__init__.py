"""What reviewers and editors use: explain, diff, lock, init and the language server."""
