import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.batch.scenes import elastic_quota, gang
from tests.harness import node, pod
from tests.insight.scenes import running

MARKUP = "<img src=x onerror=window.hacked=1>"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    objects = [node(f"n{i}", labels={"note": MARKUP}) for i in range(5000)]
    objects += [running("full", "n1", {"cpu": "5"}), pod("wide", {"cpu": "9"}), pod(MARKUP, nodeSelector={"a": MARKUP})]
    objects += [*gang("g", [1], least=2), elastic_quota("default", {"cpu": "4"}, {"cpu": "99"}), running("web", "n2")]
    path = tmp_path_factory.mktemp("page") / "cluster.json"
    path.write_text(json.dumps(objects))
    command = [sys.executable, "-m", "scheduler", "ui", "--port=0", f"--snapshot={path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.terminate()


@pytest.fixture
def page(browser, url):
    page, troubles = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url.startswith(url) or troubles.append(request.url))
    page.goto(url)
    yield page
    assert not troubles and page.evaluate("window.hacked") is None and page.locator("img").count() == 0
    page.close()


def test_the_map_shows_every_node_by_resource(page):
    expect(page.locator("#map .cell")).to_have_count(5000)
    page.locator("#map .over").click()
    expect(page.locator("#detail")).to_contain_text("cpu: 5 of 4")
    expect(page.locator("#detail")).to_contain_text(f"note={MARKUP}")
    page.select_option("#resource", "memory")
    expect(page.locator("#map .over")).to_have_count(0)


def test_pending_pods_lead_to_their_explanations(page):
    expect(page.locator("#pending")).to_contain_text("gang default/g needs 2 Pods")
    expect(page.locator("#quotas")).to_contain_text("99")
    page.get_by_role("link", name="default/wide").click()
    expect(page.locator("#detail")).to_contain_text("needs 9 cpu")
    page.get_by_role("link", name=f"default/{MARKUP}").click()
    expect(page.locator("#detail")).to_contain_text(f"nodeSelector needs a={MARKUP}")


def test_a_search_shows_score_bars_or_an_error(page):
    for name, part, text in (("web", ".scores", "n0"), ("nobody", ".error", "there is no Pod nobody")):
        page.fill("#query", name)
        page.press("#query", "Enter")
        expect(page.locator(f"#detail {part}")).to_contain_text(text)


@pytest.mark.parametrize(("method", "host", "status"), [("GET", "evil.example", 403), ("POST", "localhost", 501)])
def test_it_answers_only_reads_addressed_to_loopback(url, method, host, status):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(method, "/api/overview", headers={"Host": host})
    assert connection.getresponse().status == status
    connection.close()
