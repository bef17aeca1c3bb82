"""Private: extension points, profiles, and the decision for one Pod."""
