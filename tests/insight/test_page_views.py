"""The page in a browser, on a small GPU cluster and on one of 2,000 nodes."""

import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from scheduler.sandbox.builders import node
from tests.insight.page_clusters import GPU, RACK, ZONE, eks_name, gpu_cluster, stored, waiting_gang, worker
from tests.insight.pages import GPU_PROFILE, MARKUP, ask, least_contrast, overflowing, rows, search, serving, tab, write

VIEWS = {"overview": "#map", "queue": "#queue table", "teams": "#teams table", "topology": "#domains"}
CORDONED = eks_name(9999)
LIKES_ANOTHER_POOL = {
    "preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 1, "preference": {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["p0"]}]}}
    ]
}
large = pytest.mark.parametrize("site", [2000], indirect=True)
small = pytest.mark.parametrize("site", [48], indirect=True)
both = pytest.mark.parametrize("site", [48, 2000], indirect=True)


def oddities():
    return [
        stored(node(CORDONED, labels={"note": MARKUP}, unschedulable=True)),
        worker("default", "stays", 0, 9, cpu=1, on=CORDONED),
        worker("default", "notebook", 0, 9, cpu=1, on=eks_name(0), affinity={"nodeAffinity": LIKES_ANOTHER_POOL}),
        worker("default", "foreign", 0, 9, cpu=1, on=eks_name(1), schedulerName="volcano"),
        *waiting_gang(MARKUP, MARKUP, 2, 1, nodeSelector={"a": MARKUP}),
        stored({"apiVersion": "v1", "kind": "Podd", "metadata": {"name": "typo"}}),
    ]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    sweeps, folder = {48: 3, 2000: 220}, tmp_path_factory.mktemp("page")
    files = {size: write(folder / f"{size}.json", gpu_cluster(size, n) + oddities()) for size, n in sweeps.items()}
    options = {size: [f"--snapshot={file}", f"--config={GPU_PROFILE}"] for size, file in files.items()}
    with serving(*options[48]) as one, serving(*options[2000]) as other:
        urls = {48: one.url, 2000: other.url}
        yield {n: SimpleNamespace(size=n, sweep=sweeps[n], url=urls[n], options=options[n]) for n in sweeps}


@pytest.fixture
def site(sites, request):
    return sites[request.param]


@pytest.fixture
def page(browser, site):
    with tab(browser, site.url) as page:
        yield page


def command(site, *arguments):
    line = [sys.executable, "-m", "scheduler", *arguments, *site.options, "-o", "json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)


def view(page, name):
    page.get_by_role("link", name=name.title(), exact=True).click()
    expect(page.locator(VIEWS[name])).to_be_visible()


def in_full(page):
    for button in page.locator("#view .more:visible").element_handles():
        button.click()


# The views agree with the commands


@both
def test_the_queue_is_that_of_the_command(page, site):
    with ThreadPoolExecutor() as beside:
        wanted = beside.submit(command, site, "queue")
        view(page, "queue")
        in_full(page)
    jobs, shown = wanted.result()["jobs"], rows(page, "#queue")
    assert len(jobs) == site.sweep + 7
    assert [(row["Job"], row["Team"], row["Pods"], row["GPUs"]) for row in shown] == [
        (f"{job['namespace']}/{job['name']}", job["team"], f"{job['pods']:,}", f"{job['gpus']:,}") for job in jobs
    ]
    assert all(job["reason"] in row["Reason"] for job, row in zip(jobs, shown, strict=True))
    assert all(job["noStart"] in row["Estimated start"] for job, row in zip(jobs, shown, strict=True))
    assert ["in about" in row["Estimated start"] for row in shown] == [job["isRough"] for job in jobs]
    starts = page.locator("#queue time").evaluate_all("(all) => all.map((each) => each.dateTime)")
    assert starts == [job["start"] for job in jobs if job["start"]] and len(set(starts)) > 2
    page.fill("#filter", "reserved")
    assert [row["Job"] for row in rows(page, "#queue")] == ["robotics/policy-7b"]


@both
def test_the_teams_are_those_of_the_command(page, site):
    view(page, "teams")
    teams, shown = command(site, "teams")["teams"], rows(page, "#teams")
    assert [row["Team"].removesuffix(" (no quota)") for row in shown] == [team["name"] for team in teams]
    with_quotas = [(team, row) for team, row in zip(teams, shown, strict=True) if team["kind"] == "ElasticQuota"]
    assert len(with_quotas) == 5
    for team, row in with_quotas:
        for figure in "min", "max", "used", "borrowed":
            assert row[figure.title()] == f"{team[figure].get(GPU, 0):,}"
        assert row["Waiting"] == f"{team['waiting']['requests'][GPU]:,}"
        assert (row["Jobs"], row["GPU-hours"]) == (f"{team['waiting']['jobs']}", f"{team['pastGpuHours']:,.0f}")
        parts = [float(text) / 100 for text in re.findall(r"([\d.]+)%", row["Use against share"])]
        assert parts == pytest.approx([team["share"]["used"], team["share"]["deserved"]], abs=0.00051)
    over = sum(team["share"]["used"] > team["share"]["deserved"] for team, _ in with_quotas)
    assert page.locator("#teams .beyond").count() == over > 0
    page.select_option("#resource", "cpu")
    assert [row["Used"] for row in rows(page, "#teams")] == [f"{t['used'].get('cpu', 0) // 1000:,}" for t in teams]


@small
def test_a_job_opens_with_the_answer_of_the_command(page, site):
    view(page, "queue")
    page.get_by_role("link", name="ads/ranker").click()
    wanted = command(site, "explain", "podgroup/ranker", "-n", "ads")
    assert wanted["heldBy"] == "quota" and wanted["fixes"]
    for text in wanted["summary"], wanted["message"], wanted["heldBy"], *(fix["text"] for fix in wanted["fixes"]):
        expect(page.locator("#detail")).to_contain_text(text.replace("`", ""))
    answer = ask(site.url, "job", name="PodGroup/ads/ranker")[1]
    assert [answer[field] for field in ("fixes", "shortOf")] == [wanted[field] for field in ("fixes", "shortOf")]
    page.locator("#detail").get_by_role("link", name="ads/ranker-1").click()
    page.locator("#detail").get_by_role("link", name="PodGroup ads/ranker").click()
    expect(page.locator("#detail h2")).to_contain_text("PodGroup ads/ranker")


@both
def test_nodes_are_grouped_by_topology_with_stranded_and_reserved_gpus(page, site):
    view(page, "topology")
    assert [page.input_value(f"#level-{depth}") for depth in range(3)] == [ZONE, RACK, ""]
    expect(page.locator("#domains .cell")).to_have_count(site.size + 1)
    expect(page.locator("#domains h3")).to_have_text(["ap-southeast-2a", "ap-southeast-2b", f"No {ZONE}"])
    without_cpu = range(5, site.size, 24)
    stranded = page.locator("#domains .stranded").evaluate_all("(all) => all.map((each) => each.dataset.name)")
    assert sorted(stranded) == sorted(map(eks_name, without_cpu))
    expect(page.locator(".card", has=page.locator(f'[data-name="{eks_name(5)}"]'))).to_contain_text("4 stranded")

    reserved_nodes = next(job for job in ask(site.url, "queue")[1]["jobs"] if job["name"] == "policy-7b")[
        "reservedNodes"
    ]
    free = {name: ask(site.url, "node", name=name)[1]["gpus"]["free"] for name in reserved_nodes}
    marked = page.locator("#domains .reserved").evaluate_all("(all) => all.map((each) => each.dataset.name)")
    assert set(marked) == {name for name, gpus in free.items() if gpus} != set()
    total, _, *kept = page.locator("#gpus dd").all_text_contents()
    assert (total, kept) == (f"{8 * site.size:,}", [f"{4 * len(without_cpu)}", f"{sum(free.values()):g}"])
    page.locator("#domains .reserved").first.click()
    expect(page.locator("#detail")).to_contain_text("reserved for gang robotics/policy-7b")


@small
def test_any_label_groups_the_nodes_and_back_undoes_that(page):
    view(page, "topology")
    page.select_option("#level-1", "")
    expect(page.locator("#domains .card")).to_have_count(3)
    page.focus("#level-0")
    page.select_option("#level-0", "note")
    expect(page.locator("#domains h3")).to_have_text([MARKUP, "No note"])
    expect(page.locator("#level-0")).to_be_focused()
    page.go_back()
    expect(page.locator("#level-0")).to_have_value(ZONE)


@large
def test_a_node_that_is_found_comes_into_view_in_its_rack(browser, site):
    with tab(browser, f"{site.url}#view=topology") as page:
        search(page, eks_name(1999))
        expect(page.locator("#domains [aria-current]")).to_be_in_viewport()


# A Pod's answer


@both
def test_a_running_pod_has_its_own_node_beside_the_best(page, site):
    wanted = command(site, "explain", "notebook")["nodes"]
    own = next(each for each in wanted[8:] if each["name"] == eks_name(0))
    search(page, "notebook")
    expect(page.locator("#detail")).to_contain_text("These scores are of now")
    expect(page.locator(".scores a")).to_have_text([own["name"], *(each["name"] for each in wanted[:8])])
    expect(page.locator(".scores .own .total")).to_have_text(str(own["total"]))
    expect(page.locator(".scores .own")).to_contain_text(f"its node{own['total']}")
    assert "decided it" not in page.inner_text("#detail")
    expect(page.locator("#map [aria-current]")).to_have_attribute("data-name", own["name"])
    search(page, "stays")
    expect(page.locator("#detail")).to_contain_text(f"Its node, {CORDONED}, would not take it now")


@small
@pytest.mark.parametrize("width", [400, 1280])
def test_scores_are_text_that_fits_beside_long_node_names(browser, site, width):
    with tab(browser, f"{site.url}#pod=robotics/notebook", width) as page:
        best = ask(site.url, "explain", pod="robotics/notebook")[1]["nodes"][0]
        expect(page.locator(".scores .own")).to_contain_text(f"{best['name']} chosen")
        assert all(f"{plugin} {score}" in page.inner_text("#detail") for plugin, score in best["scores"].items())
        assert set(page.locator(".total").evaluate_all("(all) => all.map((t) => t.scrollWidth > 20)")) == {True}
        assert not overflowing(page)


@small
def test_notes_reach_the_page(page):
    expect(page.locator("#notes")).to_contain_text("Podd")
    search(page, "foreign")
    expect(page.locator("#detail .note")).to_contain_text("there is no profile volcano here")
    search(page, "stays")
    expect(page.locator("#detail h2")).to_contain_text("default/stays")
    expect(page.locator("#detail .note")).to_have_count(0)


# Finding one's way


@large
@pytest.mark.parametrize("width", [400, 1280])
def test_an_answer_comes_into_view_and_back_returns_to_its_link(browser, site, width):
    with tab(browser, site.url, width) as page:
        in_full(page)
        far_down = page.locator("#pending").get_by_role("link", name="vision/sweep-219")
        far_down.click()
        expect(page.locator("#detail h2")).to_contain_text("vision/sweep-219")
        expect(page.locator("#detail h2")).to_be_in_viewport(ratio=1)
        expect(page.locator("#detail")).to_be_focused()
        expect(page.locator("#age")).to_be_in_viewport(ratio=1)
        page.go_back()
        expect(page.locator("#detail")).to_be_hidden()
        expect(far_down).to_be_focused()
        expect(far_down).to_be_in_viewport()
        search(page, "vision/sweep-7")
        expect(page.locator("#detail h2")).to_contain_text("vision/sweep-7 ")
        expect(page.locator("#detail h2")).to_be_in_viewport(ratio=1)
        expect(page.locator("#detail")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator("#query")).to_be_focused()


@large
def test_all_pods_of_one_cause_can_be_reached_and_filtered(page):
    links = page.locator("#pending a", has_text="vision/sweep-")
    page.get_by_role("button", name="Show all 220").click()
    expect(links).to_have_text([f"vision/sweep-{i}" for i in range(220)])
    expect(links.nth(20)).to_be_focused()
    page.fill("#filter", "SWEEP-21")
    expect(page.locator("#pending a")).to_have_text([f"vision/sweep-{i}" for i in (21, *range(210, 220))])
    page.reload()
    expect(page.locator("#pending summary")).to_contain_text("11 of 220")
    links.first.click()
    page.fill("#filter", "sweep-219")
    page.go_back()
    expect(page.locator("#filter")).to_have_value("SWEEP-21")


@both
def test_part_of_a_name_finds_pods_jobs_and_nodes(page):
    search(page, "olicy")
    expect(page.locator("#detail h3")).to_have_text(["1 job", "8 Pods"])
    search(page, "10-100-105")
    page.locator("#detail").get_by_role("link", name=eks_name(5)).click()
    expect(page.locator("#detail")).to_contain_text("4 stranded")
    page.go_back()
    expect(page.locator("#detail h3")).to_have_text(["1 node"])


@small
def test_n_is_as_in_kubectl(browser, site):
    with serving(*site.options, "-n", "robotics") as server, tab(browser, server.url) as page:
        assert ask(server.url, "explain", pod="notebook")[1]["pod"] == "robotics/notebook"
        listed = Counter(text.partition("/")[0] for text in page.locator("#pending a").all_text_contents())
        assert listed == {"robotics": 9}
        for text, heading in [
            ("notebook", "robotics/notebook"),
            ("default/notebook", "default/notebook"),
            ("pg/policy-7b", "PodGroup robotics/policy-7b"),
            ("stays", "Matches for"),
        ]:
            search(page, text)
            expect(page.locator("#detail h2")).to_contain_text(heading)
        view(page, "queue")
        assert {row["Job"] for row in rows(page, "#queue")} == {"robotics/notebook", "robotics/policy-7b"}
        page.select_option("#namespace", label="All namespaces")
        assert len(rows(page, "#queue")) == 10


@large
def test_the_map_works_by_keyboard_and_marks_the_chosen_node(page):
    cells = page.locator("#map .cell")
    page.focus("#resource")
    for key in "Tab", "ArrowRight", "ArrowRight", "ArrowDown":
        page.keyboard.press(key)
    focused, above = page.locator("#map :focus").bounding_box(), cells.nth(2).bounding_box()
    assert (focused["x"], focused["y"]) == (above["x"], above["y"] + above["height"] + 1)
    page.keyboard.press("ArrowUp")
    expect(page.locator("#tip")).to_contain_text(f"{eks_name(2)}: ")
    page.keyboard.press("Enter")
    expect(page.locator("#detail h2")).to_have_text(eks_name(2))
    expect(page.locator("#map [aria-current]")).to_have_attribute("data-name", eks_name(2))
    page.keyboard.press("Escape")
    expect(cells.nth(2)).to_be_focused()
    expect(page.locator("#map [aria-current]")).to_have_count(0)
    page.keyboard.press("Tab")
    expect(page.locator("#namespace")).to_be_focused()


@small
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_view_is_legible_at_any_width(browser, site, scheme):
    with tab(browser, site.url, color_scheme=scheme) as page:
        empty, full = (f'#map [aria-label*=": {used}%"]' for used in (12.5, 100))
        assert least_contrast(page, empty) < 2 and least_contrast(page, full) > 7
        for name, subject, sign in [
            ("overview", "nobody", ".error"),
            ("queue", f"PodGroup/{MARKUP}/{MARKUP}", ".message"),
            ("teams", "foreign", ".scores"),
            ("topology", eks_name(5), "[data-kind=stranded]"),
        ]:
            view(page, name)
            search(page, subject)
            expect(page.locator(f"#detail {sign}")).to_be_visible()
            assert least_contrast(page) >= 4.5
            for width in 320, 400, 720, 900, 1280:
                page.set_viewport_size({"width": width, "height": 800})
                assert not overflowing(page), (name, width)
