"""Private: works out what to do for a Unit, and changes nothing."""
