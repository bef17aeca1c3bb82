"""Private: the read-only commands' answers, from the engine that schedules."""
