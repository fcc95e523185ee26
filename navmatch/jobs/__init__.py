"""Tables of cases, workers, and resuming."""
