"""The ground that recent frames have seen, as a map would show it."""
