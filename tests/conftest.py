"""A real control plane and a real browser. A test that needs one fails if it cannot be had."""

import contextlib

import hypothesis
import pytest

from tests.sandbox.plane import ControlPlane

pytest.register_assert_rewrite("tests.integration.support", "tests.install.support", "tests.install.kubelet")

# `make mutants` runs a test many times in one process, and needs no smallest example of a failure.
hypothesis.settings.register_profile(
    "mutants",
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)

_PLANES = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def shared_plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def plane(shared_plane, request):
    """The session's control plane. After each test its guests are ended and its objects wiped."""
    request.node.stash.setdefault(_PLANES, []).append(shared_plane)
    yield shared_plane
    shared_plane.wipe()


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def berth(plane):
    """Starts the real daemon: `berth(config=None, flags=(), kubeconfig=None, env=None)` returns its Guest."""
    return plane.start_berth


@pytest.fixture
def private_plane(request):
    """Starts a control plane for this test alone, from ControlPlane's arguments. That takes seconds."""
    with contextlib.ExitStack() as stack:

        def start(**options):
            plane = stack.enter_context(ControlPlane(**options))
            request.node.stash.setdefault(_PLANES, []).append(plane)
            return plane

        yield start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the logs of what a failed test had started."""
    report = yield
    if report.failed and call.when != "teardown":
        for plane in item.stash.get(_PLANES, []):
            for guest in plane.guests:
                state = "running" if guest.alive() else f"exit code {guest.wait()}"
                report.sections.append((f"log of {guest.name} ({state})", guest.tail(80)))
    return report


# Not for the whole session: Playwright holds this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser():
    """A real Chromium, through Playwright's synchronous API."""
    from playwright.sync_api import sync_playwright

    from tests.browser import launch

    with sync_playwright() as playwright:
        yield launch(playwright)
