"""Private: the cluster as columns and indexes, one row a node."""
