"""Private: the queue and the cycle. Events in, things to do out, and no I/O."""
