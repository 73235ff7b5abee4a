"""Each workload as a real spec, timed beside a peer in the same run."""
