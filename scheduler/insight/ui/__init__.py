"""What serves the page of `berth ui`. The page itself is in ../page."""
