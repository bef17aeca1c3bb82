"""The page in a browser, when a file, the API server or `berth ui` itself fails."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from scheduler.sandbox.builders import node
from tests.insight.page_clusters import stored, worker
from tests.insight.pages import MARKUP, ask, least_contrast, search, serving, tab, write, write_kubeconfig
from tests.kube.fake_server import HANG, RESET, FakeServer, failure

WEB, WIDE = worker("default", "web", 0, 1, cpu=1, on="n0"), worker("default", "wide", 0, 1, cpu=9)
AS_IT_WAS = "2 nodes, 1 Pod placed, 1 Pending."


def nodes(count):
    return [stored(node(f"n{i}", {"memory": "64Gi"})) for i in range(count)]


def write_both(folder):
    for path in write(folder / "nodes.json", nodes(2)), write(folder / "pods.json", [WEB, WIDE]):
        os.utime(path, (time.time() - 3 * 3600 - 60,) * 2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_both(folder := tmp_path_factory.mktemp("page"))
    (config := folder / "config.yaml").write_text(
        "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}"
    )
    snapshot = [f"--snapshot={folder / name}" for name in ("nodes.json", "pods.json")]
    with serving(*snapshot, f"--config={config}") as server:
        yield folder, server.url


@pytest.fixture
def folder(files):
    folder, url = files
    config = (folder / "config.yaml").read_text()
    yield folder
    write_both(folder)
    (folder / "config.yaml").write_text(config)
    assert ask(url, "overview", fresh=1)[0] == 200


@pytest.fixture
def page(browser, files):
    with tab(browser, files[1], color_scheme="dark") as page:
        yield page


def refresh(page):
    page.get_by_role("button", name="Refresh").click()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("nodes.json", "", "nodes.json holds no Kubernetes object; it is empty"),
        ("pods.json", "", "pods.json holds no Kubernetes object; it is empty"),
        ("pods.json", f"error: You must be logged in {MARKUP}", f"it begins: error: You must be logged in {MARKUP}"),
        ("pods.json", '{"apiVersion": "v1", "kind": "Status", "message": "Unauthorized"}', "Unauthorized"),
        ("nodes.json", '{"kind": "List", "items": []}', "there is no Node in"),
        ("nodes.json", '{"kind": "List", "items": [{', "nodes.json:"),
        ("config.yaml", "kind: [", "config.yaml"),
    ],
)
def test_a_spoilt_file_gives_its_cause_and_the_old_data_stays(page, folder, name, text, cause):
    (folder / name).write_text(text)
    for step in refresh, lambda page: page.reload():
        step(page)
        expect(page.locator("#failure .error")).to_contain_text(cause)
        expect(page.locator("#totals")).to_have_text(AS_IT_WAS)
        expect(page.locator("#age")).to_contain_text("3h old")
    assert least_contrast(page, "#failure *") >= 7
    search(page, "wide")
    expect(page.locator("#detail")).to_contain_text("needs 9 cpu")


def test_a_good_refresh_ends_the_error_and_renews_every_part(page, folder):
    search(page, "n0")
    (folder / "nodes.json").unlink()
    refresh(page)
    expect(page.locator("#failure")).to_contain_text("No such file")
    write(folder / "nodes.json", nodes(3))
    write(folder / "pods.json", [])
    refresh(page)
    expect(page.locator("#totals")).to_have_text("3 nodes, 0 Pods placed, 0 Pending.")
    expect(page.locator("#failure")).to_be_empty()
    expect(page.locator("#age")).not_to_contain_text("3h old")
    expect(page.locator("#detail")).to_contain_text("0 Pods")
    page.get_by_role("link", name="Queue").click()
    expect(page.locator("#queue")).to_have_text("No job waits.")


def test_a_refresh_in_another_tab_leaves_no_two_moments_side_by_side(page, folder, files):
    write(folder / "nodes.json", nodes(5))
    ask(files[1], "overview", fresh=1)
    search(page, "n4")
    expect(page.locator("#detail h2")).to_have_text("n4")
    expect(page.locator("#map .cell")).to_have_count(5)


def test_a_stopped_server_is_named_as_the_cause(browser, tmp_path):
    snapshot = write(tmp_path / "all.json", [*nodes(2), WEB, WIDE])
    with serving("--snapshot", snapshot) as server, tab(browser, server.url) as page:
        server.kill()
        server.wait()
        refresh(page)
        search(page, "web")
        for part in "#failure", "#detail":
            expect(page.locator(f"{part} .error")).to_contain_text("berth ui does not answer")
        expect(page.locator("#totals")).to_have_text(AS_IT_WAS)


def test_an_answer_that_hangs_shows_that_and_can_be_asked_again(page):
    search(page, "web")
    expect(page.locator("#detail h2")).to_contain_text("default/web")
    page.clock.install()
    page.route("**/api/explain*", lambda route: None, times=1)
    page.get_by_role("link", name="default/wide").click()
    expect(page.locator("#answer")).to_have_text("Looking at default/wide…")
    page.clock.fast_forward(6000)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#detail h2")).to_contain_text("default/wide")
    expect(page.locator("#detail")).to_be_focused()


@pytest.mark.parametrize(("path", "slow"), [("explain", "default/wide"), ("teams", "Teams")])
def test_a_late_answer_does_not_replace_a_newer_one(page, path, slow):
    page.route(f"**/api/{path}*", lambda route: None, times=1)
    with page.expect_request(f"**/api/{path}*") as held:
        page.get_by_role("link", name=slow).click()
    with page.expect_event("requestfailed", lambda request: request == held.value):
        page.go_back()
    page.locator("#map .cell").first.click()
    expect(page.locator("#detail h2")).to_have_text("n0")
    expect(page.locator(".loading, .error")).to_have_count(0)


# On a live cluster


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """The API server, and the page's address. Playwright holds this thread's loop, so the former gets its own."""
    loop, api = asyncio.new_event_loop(), FakeServer()
    for plural, obj in [*(("nodes", each) for each in nodes(2)), ("pods", WEB), ("pods", WIDE)]:
        api.put(plural, obj)
    with ExitStack() as stack:
        stack.callback(loop.close)
        stack.enter_context(ThreadPoolExecutor()).submit(loop.run_forever)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        asyncio.run_coroutine_threadsafe(api.__aenter__(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(api.__aexit__(), loop).result())
        api.kubeconfig = tmp_path_factory.mktemp("page") / "kubeconfig"
        write_kubeconfig(api.kubeconfig, api.url, "first")
        yield api, stack.enter_context(serving("--kubeconfig", api.kubeconfig)).url


@pytest.fixture
def api(live):
    api, url = live
    yield api
    api.fault = lambda call: None
    api.objects["nodes"].pop("n2", None)
    assert ask(url, "overview", fresh=1)[0] == 200
    assert {call.method for call in api.calls} == {"GET"}


@pytest.fixture
def live_page(browser, live):
    with tab(browser, live[1]) as page:
        yield page


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda call: failure(403, "pods is forbidden") if call.plural == "pods" else None, "pods is forbidden"),
        (lambda call: failure(503, "etcd is down"), "etcd is down"),
        (lambda call: RESET, "the connection to the API server broke"),
    ],
    ids=["forbidden", "unavailable", "reset"],
)
def test_an_api_server_that_refuses(api, live_page, fault, cause):
    api.fault = fault
    refresh(live_page)
    expect(live_page.locator("#failure .error")).to_contain_text(cause)
    expect(live_page.locator("#totals")).to_have_text(AS_IT_WAS)
    live_page.get_by_role("link", name="Queue").click()
    expect(live_page.locator("#queue")).to_contain_text("default/wide")


def test_an_expired_token_is_named_and_a_new_one_is_taken(api, live_page):
    api.fault = lambda call: None if call.headers.get("Authorization") == "Bearer second" else failure(401)
    api.put("nodes", nodes(3)[2])
    refresh(live_page)
    expect(live_page.locator("#failure .error")).to_contain_text("has expired")
    expect(live_page.locator("#totals")).to_have_text(AS_IT_WAS)
    write_kubeconfig(api.kubeconfig, api.url, "second")
    refresh(live_page)
    expect(live_page.locator("#totals")).to_contain_text("3 nodes")
    expect(live_page.locator("#failure")).to_be_empty()


def test_an_api_server_that_hangs_holds_nothing_else_up(api, live_page):
    page, asked = live_page, threading.Event()
    page.clock.install()
    api.fault = lambda call: asked.set() or HANG
    refresh(page)
    assert asked.wait(90)
    search(page, "wide")
    expect(page.locator("#detail")).to_contain_text("needs 9 cpu")
    expect(page.locator("#loading")).to_contain_text("Reading the cluster")
    api.fault = lambda call: None
    api.put("nodes", nodes(3)[2])
    page.clock.fast_forward(6000)
    page.locator("#loading").get_by_role("button", name="Try again").click()
    expect(page.locator("#totals")).to_contain_text("3 nodes")
    expect(page.locator("#loading")).to_be_empty()
