"""The shipped networks, and what runs them."""
