"""Private: what several plugins share."""
