"""Frame after frame: the tracker, its sources and telemetry, and what it sends to an autopilot."""
