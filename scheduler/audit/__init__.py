"""Private: writes and reads the audit log."""
