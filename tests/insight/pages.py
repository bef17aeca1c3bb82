"""What the tests of the page share: servers, and tabs that must stay clean."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

GPU_PROFILE = Path(__file__).parents[2] / "examples/profiles/gpu-cluster.yaml"
MARKUP = "<img src=x onerror=window.hacked=1>"

_LEAST_CONTRAST = """(selector) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) { context.fillStyle = colour; context.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((n) => n / 255)
      .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const backs = (each) => (each ? [...backs(each.parentElement), getComputedStyle(each).backgroundColor] : []);
  return Math.min(...[...document.querySelectorAll(selector)].map((each) => {
    const hasText = [...each.childNodes].some((child) => child.data?.trim());
    if (!hasText && !each.matches(".cell")) return Infinity;
    const [a, b] = hasText ? [[getComputedStyle(each).color], backs(each)] : [backs(each), backs(each.parentElement)];
    return Math.max(light(a) / light(b), light(b) / light(a));
  }));
}"""


def write(path, objects):
    path.write_text(json.dumps({"kind": "List", "items": objects}))
    return path


def write_kubeconfig(path, server, token):
    config = {
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": server}}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    path.write_text(json.dumps(config))


@contextmanager
def serving(*arguments):
    """A process of `berth ui`, with its address as `url`."""
    command = [sys.executable, "-m", "scheduler", "ui", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.url = server.stdout.readline().strip()
            yield server
        finally:
            server.kill()


@contextmanager
def tab(browser, url, width=1280, **options):
    page, troubles = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    expect.set_options(timeout=90_000)
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and troubles.append(message.text))
    page.on("request", lambda request: request.url.startswith(url.partition("#")[0]) or troubles.append(request.url))
    try:
        page.goto(url)
        expect(page.locator("#age")).to_contain_text("old")
        yield page
        assert not troubles and page.evaluate("window.hacked") is None and page.locator("img").count() == 0
    finally:
        page.close()


def ask(url, path, **query):
    """The status and the JSON."""
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{url}api/{path}?{urlencode(query)}"
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def search(page, text):
    page.fill("#query", text)
    page.press("#query", "Enter")


def rows(page, selector):
    """Of a table, the text of each cell by its column."""
    script = (
        "(rows) => rows.map((row) => Object.fromEntries([...row.cells].map((c) => [c.dataset.column, c.textContent])))"
    )
    return page.locator(f"{selector} tbody tr").evaluate_all(script)


def least_contrast(page, selector="body *:not(.cell)"):
    """By WCAG's measure: of text against what is behind it, or of a cell against the page."""
    return page.evaluate(_LEAST_CONTRAST, selector)


def overflowing(page):
    """The panes that would have to be scrolled sideways."""
    script = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.id || each.tagName)"
    return page.locator("html, #state, #view, #detail").evaluate_all(script)
