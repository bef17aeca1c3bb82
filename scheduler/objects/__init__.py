"""Private: Kubernetes objects as structs of the fields that scheduling uses."""
