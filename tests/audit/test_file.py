import os
import resource
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.audit.file import AuditFile

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def contents(folder):
    """Oldest first: a rotated name sorts before audit.log."""
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@contextmanager
def room_for(size):
    """Makes the kernel cut writes short, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.integers(1, 40), max_size=8), max_size=6))
def test_rotation_keeps_every_line_whole_and_in_order_and_files_within_size(tmp_path_factory, batches):
    folder = tmp_path_factory.mktemp("audit")
    file = AuditFile(str(folder / "audit.log"), max_bytes=30, now=lambda: NOON)
    lines = [[b"x" * length + b"\n" for length in batch] for batch in batches]
    for batch in lines:
        file.write(batch)
    file.close()
    assert b"".join(contents(folder)) == b"".join(line for batch in lines for line in batch)
    assert all(len(content) <= 30 or content.count(b"\n") == 1 for content in contents(folder))
    assert file.written == sum(map(len, lines))


def test_only_the_newest_backups_are_kept(tmp_path):
    file = AuditFile(str(tmp_path / "audit.log"), max_bytes=2, max_backups=2, now=lambda: NOON)
    file.write([b"%d\n" % number for number in range(7)])
    assert contents(tmp_path) == [b"4\n", b"5\n", b"6\n"]


def test_old_backups_go_and_other_files_stay(tmp_path):
    others = ["audit-2020-01-01T00-00-00.000.txt", "audit-notes.log", "other-2020-01-01T00-00-00.000.log"]
    for name in [*others, "audit-2026-02-26T12-00-00.000.log", "audit-2026-02-28T12-00-00.000.log"]:
        (tmp_path / name).touch()
    file = AuditFile(str(tmp_path / "audit.log"), max_days=2, now=lambda: NOON + timedelta(hours=1))
    file.open()
    file.prune()
    assert set(os.listdir(tmp_path)) == {*others, "audit.log", "audit-2026-02-28T12-00-00.000.log"}


def test_a_line_torn_by_a_crash_does_not_spoil_the_next(tmp_path):
    (tmp_path / "audit.log").write_bytes(b"one\ntw")
    AuditFile(str(tmp_path / "audit.log")).write([b"three\n"])
    assert contents(tmp_path) == [b"one\ntw\nthree\n"]


def test_after_a_short_write_it_counts_whole_lines_and_recovers(tmp_path):
    file = AuditFile(str(tmp_path / "audit.log"))
    with pytest.raises(OSError, match="too large"), room_for(6):
        file.write([b"one\n", b"two\n", b"three\n"])
    assert file.written == 1
    file.write([b"four\n"])
    assert contents(tmp_path) == [b"one\ntw\nfour\n"]


def test_a_log_that_was_moved_away_is_started_again_for_its_owner_only(tmp_path):
    log = tmp_path / "audit.log"
    file = AuditFile(str(log))
    file.write([b"one\n"])
    log.rename(tmp_path / "audit.log.1")
    file.write([b"two\n"])
    assert contents(tmp_path) == [b"two\n", b"one\n"]
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_dash_is_standard_output_and_never_rotates(capfd):
    AuditFile("-", max_bytes=1).write([b"one\n", b"two\n"])
    assert capfd.readouterr().out == "one\ntwo\n"
