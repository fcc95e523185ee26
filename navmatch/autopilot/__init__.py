"""Links to an autopilot, and the messages that it takes."""
