import json

import pytest
import yaml

from scheduler.insight.replay import history
from scheduler.scene.manifests import InsightError
from tests.harness import pod
from tests.insight.replay.histories import GPU

MARCH_14 = 1_773_475_200
"""2026-03-14 08:00 UTC."""
HEADER = f"name,submit,duration,limit,pods,cpu,{GPU}\n"
PLAIN = HEADER + "café,2026-03-14T08:00:00,5400,7200,1,1.5,8\nb,2026-03-14T13:30:00,93600,,2,2,\n"


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    def read(content):
        (path := tmp_path / "jobs").write_bytes(content if isinstance(content, bytes) else content.encode())
        return history.read_history(path, ["cpu", GPU], notes.append)

    return read


def facts(jobs):
    return [(job.name, job.submit / 1000, job.duration / 1000, job.deadline_seconds, job.requests) for job in jobs]


def with_dates(first, second):
    return PLAIN.replace("2026-03-14T08:00:00", first).replace("2026-03-14T13:30:00", second)


SAVED = {
    "plain": PLAIN,
    "utf-8 with a mark": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "decomposed": PLAIN.replace("é", "e\u0301"),
    "decimal commas": PLAIN.replace(",", ";").replace("1.5", "1,5").replace("93600", "93.600"),
    "thousands": PLAIN.replace("93600", '"93,600"').replace("5400", "5 400"),
    "quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in PLAIN.splitlines()),
    "blank rows and columns": PLAIN.replace("\n", ",,\n") + ",,,\n \n",
    "title and capitals": "sep=,\nOur jobs,,\n" + PLAIN.replace(HEADER, HEADER.upper().replace(",", " , ")),
    "remarks": PLAIN.replace("\n", ",Remarks\n"),
    "points": PLAIN.replace(",1,1.5,8", ",1.0,1.5E+00,8.0"),
    "clock": PLAIN.replace("5400,7200", "1:30:00,02:00:00").replace("93600", "26:00:00"),
    "units": PLAIN.replace("5400,7200", "1h 30m,2h").replace("93600,", "1d2h,UNLIMITED").replace("1.5", "1500m"),
    "month first": with_dates("3/14/26 8:00 AM", "3/14/26 1:30 PM"),
    "day first": with_dates("14/03/2026 08:00", "14/03/2026 13:30"),
    "dots": with_dates("14.03.2026 08:00", "14.03.26 13:30"),
    "names": with_dates("14-Mar-2026 8:00", '"March 14, 2026 13:30"'),
    "zones": with_dates("2026-03-14T09:00:00+01:00", "2026/03/14 13:30:00Z"),
    "seconds": with_dates(str(MARCH_14), str(MARCH_14 + 19800)),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_is_read_alike_however_it_was_saved(read, form):
    assert facts(read(SAVED[form])) == [
        ("café", MARCH_14, 5400, 7200, ({"cpu": 1500, GPU: 8},)),
        ("b", MARCH_14 + 19800, 93600, None, ({"cpu": 2000},) * 2),
    ]


def test_one_date_tells_the_order_of_the_others(read):
    first, second = read(with_dates("01/04/2026", "31/03/2026"))
    assert first.submit - second.submit == 86_400_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_dates("01/02/2026", "03/02/2026"), ":2: column 2 (submit): '01/02/2026' is ambiguous"),
        (with_dates("13/02/2026", "02/13/2026"), ":2: column 2 (submit): '13/02/2026' is ambiguous"),
        (with_dates("26/03/14", "26/03/15"), "is ambiguous"),
        (with_dates("46095.3333333333", "46095.5625"), "a spreadsheet's count of days"),
        (with_dates("2026-02-30", "0"), "'2026-02-30' is not a date"),
        (with_dates("2026-03-14", "60"), ":3: column 2 (submit): '60' is a time from the start"),
        (with_dates("1773475200000", "0"), "the unit is seconds"),
        (HEADER + "a,0,1:30,,1,1,1", ":2: column 3 (duration): 1:30 is ambiguous"),
        (HEADER + 'a,0,"3,600",,1,1,1', "3,600 is ambiguous; write 3600 or 3.6000"),
        (HEADER.replace(",", ";") + "a;0;3.600;;1;1;1", "3.600 is ambiguous"),
        (HEADER + '"a\nb",0,1,,1,1,1\n\nc,0,-1,,1,1,1', ":5: column 3 (duration): '-1' is negative"),
        (HEADER + "a,0,1e99,,1,1,1", "limit of ten years"),
        (HEADER + "a,0,nan,,1,1,1", "'nan' is not seconds"),
        (HEADER + "a,,1,,1,1,1", "column 2 (submit): it is empty"),
        (HEADER + "a,0,1,0,1,1,1", "column 4 (limit): a limit must be above 0"),
        (HEADER + "a,0,1,,10001,1,1", "column 5 (pods): '10001' is not a whole number from 1 to 10,000"),
        (HEADER + "a,0,1,,1,#DIV/0!,1", "column 6 (cpu): '#DIV/0!' is not a quantity"),
        (HEADER + "a,0,1,,1,1,0.5", f"column 7 ({GPU}): '0.5' is not a whole number"),
        (HEADER + "a,0,1,,1,1", f"column 7 ({GPU}): the row ends before this column"),
        (HEADER + "a,0,1,,1,1,5,8", ":2: column 8: the row has more cells than the header"),
        (HEADER + 'a,0,1,,1,1,1\n"b,0,1,,1,1,1', ":3: this row cannot be read"),
        (HEADER.replace("cpu", "memory") + "a,0,1,,1,16,1", "give a unit"),
        (PLAIN.replace(GPU, "GPUs"), f":1: column 7 (GPUs): name the resource as the nodes do: {GPU}"),
        (PLAIN.replace(GPU, "CPU"), "two columns of this name"),
        (PLAIN.replace("limit", "limits"), ":1: there is no column limit (is it limits?)"),
        ("name,submit,duration,limit,pods\na,0,1,,1", "no column of a resource"),
        (PLAIN.encode("cp1252"), ":2: the file is not text in UTF-8"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        (HEADER + "a,0,1,,1,1,1\nTotal,0,1,,1,1,1", ":3: column 1 (name): this looks like a row of sums"),
        (HEADER, "it has no job"),
        ("", "it is empty"),
        ("a,0,1,,1,1,1", "it has no header"),
        ("JobID|Elapsed|AllocTRES\n1|00:01:00|cpu=1", "no column Submit; save the output of: sacct"),
        ("JobID|Submit|Elapsed|AllocTRES\n1|0|00:01:00|cpu=x", ":2: column 4 (AllocTRES): 'cpu=x' is not"),
        ("kind: Pod\nmetadata: {name: a}\nspec: []", "Pod a: spec: must be a mapping"),
    ],
)
def test_what_is_wrong_is_named_with_its_place(read, content, message):
    with pytest.raises(InsightError) as error:
        read(content)
    assert message in str(error.value)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_JOBS", "MOST_PODS"])
def test_a_history_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(history, limit, 1)
    with pytest.raises(InsightError, match="limit"):
        read(PLAIN)


SACCT = """\
JobID|JobName|Account|Submit|Start|End|Elapsed|Timelimit|NNodes|AllocTRES|ReqTRES
7|"big|lab|{t}|{t}|{t}|1-02:00:00|2-00:00:00|2|billing=9,cpu=9,gres/gpu:a100=3,gres/gpu=3,mem=1.50G,node=2|cpu=1
7.batch|batch|lab|{t}|{t}|{t}|1-02:00:00||1|cpu=8,node=1|
8_1|small|ops|{t}|{t}|{t}|05:30|UNLIMITED|1||cpu=1,gres/gpu:t4=1,gres/gpumem=16G
9|cancelled|ops|{t}|None|{t}|00:00:00|10:00|1||cpu=1
10|cancelled long ago|ops|{t}|{t}|{t}|00:00:00|Partition_Limit|1||cpu=1
11|running|ops|{t}|{t}|Unknown|00:10:00|01:00:00|1|cpu=1,node=1|cpu=1
""".format(t="2026-03-14T08:00:00")


def test_sacct(read, notes):
    jobs, half = read(SACCT), {"cpu": 4500, "memory": 768 * 2**20}
    assert facts(jobs) == [
        ("7", MARCH_14, 93600, 172800, (half | {GPU: 2}, half | {GPU: 1})),
        ("8_1", MARCH_14, 330, None, ({"cpu": 1000, GPU: 1},)),
    ]
    assert [job.team for job in jobs] == ["lab", "ops"]
    assert notes == ["2 job(s) that never started are left out", "1 job(s) that still ran are left out"]


def test_sacct_with_other_columns(read):
    text = "JobIDRaw|Submit|Eligible|Start|End|TimelimitRaw|ReqTRES|NNodes|\n1|100|150|200|260|5|cpu=4|2|\n"
    assert facts(read(text)) == [("1", 150, 60, 300, ({"cpu": 2000},) * 2)]


def ended(name, created, start, end, requests, group="", phase="Succeeded", **spec):
    def at(minute):
        return f"2026-03-14T08:{minute:02}:00Z"

    obj = pod(name, requests, {"scheduling.x-k8s.io/pod-group": group} if group else {}, namespace="lab", **spec)
    obj["metadata"]["creationTimestamp"] = at(created)
    containers = [{"name": "main", "state": {"terminated": {"finishedAt": at(end)}}}] if end else []
    return obj | {"status": {"phase": phase, "startTime": at(start), "containerStatuses": containers}}


def test_finished_pods_of_volcano_are_one_job(read):
    pods = [ended(name, 0, 1, 2, {GPU: "8"}, annotations={"scheduling.k8s.io/group-name": "g"}) for name in "ab"]
    jobs = read(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    assert facts(jobs) == [("lab/g", MARCH_14, 60, None, ({GPU: 8},) * 2)]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_finished_pods(read, notes, dump):
    launcher, worker = {"cpu": "1"}, {GPU: "8"}
    pods = [
        ended("alone", 0, 2, 5, launcher, phase="Failed", activeDeadlineSeconds=600, priority=7),
        ended("launcher", 1, 3, 10, launcher, "g"),
        ended("worker", 1, 4, 6, worker, "g"),
        ended("retry", 7, 7, 9, worker, "g"),
        ended("next-run", 20, 20, 21, worker, "g"),
        ended("done-early", 0, 0, 1, worker, "busy"),
        ended("at-work", 0, 0, 0, worker, "busy", phase="Running"),
        ended("refused", 0, 0, 0, worker, phase="Failed"),
    ]
    jobs = read(dump({"apiVersion": "v1", "kind": "List", "items": json.loads(json.dumps(pods))}))
    assert facts(jobs) == [
        ("lab/alone", MARCH_14, 180, 600, ({"cpu": 1000},)),
        ("lab/g", MARCH_14 + 60, 420, None, ({"cpu": 1000}, {GPU: 8})),
        ("lab/g", MARCH_14 + 1200, 60, None, ({GPU: 8},)),
    ]
    assert (jobs[0].team, jobs[0].priority) == ("lab", 7) and notes[0].startswith("4 Pod(s) are left out")
