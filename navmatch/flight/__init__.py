"""A whole flight: frames, telemetry, a tracker and outputs."""
