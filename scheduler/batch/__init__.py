"""Private: counts what gangs and teams have."""
