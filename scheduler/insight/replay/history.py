"""Reads a history of jobs, in whichever of the three formats it is."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

from scheduler.formats.yaml_text import YamlError, decode_text
from scheduler.insight.replay import from_csv, from_pods, from_sacct
from scheduler.insight.replay.jobs import MOST_JOBS, MOST_PODS, Job
from scheduler.insight.replay.table import find_table
from scheduler.scene.manifests import InsightError, items_of

MOST_BYTES = 2**28
_OBJECTS = re.compile(r"\A\s*[{\[]|^(?:- +)?(?:apiVersion|kind|items):", re.MULTILINE)


def read_history(path: Path, offered: Collection[str], note: Callable[[str], None]) -> list[Job]:
    """`-` is standard input. `offered` has the names of the nodes' resources. Raises InsightError."""
    file = "standard input" if str(path) == "-" else str(path)
    jobs, pods = list[Job](), 0
    try:
        for job in _jobs_of(_read(path), file, offered, note):
            jobs.append(job)
            pods += job.pods
            if len(jobs) > MOST_JOBS or pods > MOST_PODS:
                raise InsightError(f"{job.where}: the limit is {MOST_JOBS:,} jobs, with {MOST_PODS:,} Pods in all")
    except YamlError as error:
        raise InsightError(f"{file}{f':{error.line}' if error.line else ''}: {error.message}") from None
    if not jobs:
        raise InsightError(f"{file}: it has no job to replay")
    return jobs


def _read(path: Path) -> bytes:
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with path.open("rb") as stream:
                data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise YamlError(f"cannot be read: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise YamlError(f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    if data.startswith(b"PK\x03\x04"):
        raise YamlError("it is a workbook or an archive; save the sheet as CSV in UTF-8")
    return data


def _jobs_of(data: bytes, file: str, offered: Collection[str], note: Callable[[str], None]) -> Iterator[Job]:
    text = decode_text(data)
    if _OBJECTS.search(text[: 2**12]):
        return from_pods.jobs_of(list(items_of(data, file, note)), note)
    if (table := find_table(file, text, (*from_csv.REQUIRED, *from_sacct.HEADINGS))) is None:
        raise InsightError(
            f"{file}: {'it has no header' if text.strip() else 'it is empty'}; a history is a CSV with the columns "
            f"{','.join(from_csv.REQUIRED)}, the output of sacct --parsable2, or a List of finished Pods"
        )
    is_sacct = "duration" not in table.columns and len(table.columns.keys() & from_sacct.HEADINGS) >= 2
    if len(rows := list(islice(table.rows(), MOST_JOBS + 1))) > MOST_JOBS:
        advice = "; sacct -X leaves out the steps" if is_sacct else ""
        raise InsightError(f"{file}: it has more rows than the limit of {MOST_JOBS:,}{advice}")
    return (from_sacct.jobs_of if is_sacct else from_csv.jobs_of)(table, rows, offered, note)
