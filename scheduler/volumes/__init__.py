"""What the four volume plugins share."""
