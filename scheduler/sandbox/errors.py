"""The one error of the sandbox that is meant for people."""


class SandboxError(Exception):
    """A program could not be fetched or started. The text names the cause."""
