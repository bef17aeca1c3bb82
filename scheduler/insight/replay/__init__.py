"""Runs a history of jobs through the engine, on a virtual clock."""
