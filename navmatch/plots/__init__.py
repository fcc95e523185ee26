"""Every picture that navmatch draws."""
