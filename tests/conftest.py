"""Fixtures for tests of any package."""

import pytest

pytest.register_assert_rewrite("tests.integration.support")


# Not for the whole session: Playwright holds this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser():
    """A real Chromium, through Playwright's synchronous API."""
    from playwright.sync_api import sync_playwright

    from tests.browser import launch

    with sync_playwright() as playwright:
        yield launch(playwright)
