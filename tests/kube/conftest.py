import asyncio

import pytest

from tests.kube.fake_server import FakeServer


@pytest.fixture
async def server():
    async with FakeServer() as fake:
        yield fake


@pytest.fixture
async def background(server):
    """Runs coroutines until the test ends, and fails it if one of them raised unnoticed."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception):
            raise result
