"""Networks, their losses and data, the training loop and export. The only part of navmatch that uses torch."""
