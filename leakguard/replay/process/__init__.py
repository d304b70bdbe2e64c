"""Where replays happen: child processes, here or on a cluster."""
