import json

import msgspec
import pytest

from scheduler.audit import log as audit_log
from scheduler.formats.records import DecisionRecord, ScoredNode
from scheduler.serve import ObserveOptions
from scheduler.serve.service import open_audit_log
from tests.audit.test_file import room_for
from tests.audit.test_report import line


def record(**changes):
    return msgspec.json.decode(line(message="why", top_nodes=[ScoredNode("a", 1, {})], **changes), type=DecisionRecord)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.log"


def test_the_policy_picks_what_is_written_and_leaves_the_engines_record_whole(path):
    levels = ["None", "Metadata", "Request", "RequestResponse"]
    rules = [{"level": level, "namespaces": [level]} for level in levels]
    policy = path.with_name("policy.json")
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    log = open_audit_log(str(path), ObserveOptions(audit_policy_file=str(policy)))
    records = [record(namespace=level) for level in levels]
    for each in records:
        log.add(each)
    log.flush()
    written = map(json.loads, path.read_text().splitlines())
    assert {each["namespace"]: each.keys() & {"message", "topNodes"} for each in written} == {
        "Metadata": set(),
        "Request": {"message"},
        "RequestResponse": {"message", "topNodes"},
    }
    assert records == [record(namespace=level) for level in levels]


def test_a_full_disk_loses_records_and_counts_them_until_there_is_room(path):
    log = open_audit_log(str(path), ObserveOptions())
    for _ in range(5):
        log.add(record())
    with room_for(2 * len(msgspec.json.encode(record())) + 10):
        log.flush()
    log.add(record(name="later"))
    log.flush()
    assert (log.written, log.lost) == (3, 3)
    assert json.loads(path.read_text().splitlines()[-1])["name"] == "later"


def test_a_disk_that_hangs_costs_bounded_memory(path, monkeypatch):
    monkeypatch.setattr(audit_log, "MAX_WAITING", 3)
    log = open_audit_log(str(path), ObserveOptions())
    for _ in range(5):
        log.add(record())
    log.flush()
    assert (log.written, log.lost) == (3, 2)
