from tests.insight.conftest import cli

__all__ = ["cli"]
