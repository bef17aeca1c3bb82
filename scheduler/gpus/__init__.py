"""What is free of each node's GPUs and what Pods ask of them, alike for device plugins and DRA."""
