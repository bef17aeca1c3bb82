"""What a configuration comes to, in a few lines for a person."""

from __future__ import annotations

import json
from collections.abc import Iterator

from scheduler.config.findings import printable
from scheduler.config.model import Config
from scheduler.framework.spec import Point


def summarize(config: Config) -> list[str]:
    return [printable(line) for line in _lines(config)]


def _lines(config: Config) -> Iterator[str]:
    document = config.as_document()  # Args and URLs come from here, where they hold no secrets.
    for profile, written in zip(config.profiles, document["profiles"], strict=True):
        yield f"profile {profile.name}"
        for point in Point:
            names = profile.plugins[point]
            shown = [f"{name} x{profile.weights[name]}" for name in names] if point is Point.SCORE else names
            yield f"  {point:<11} {', '.join(shown) or '-'}"
        if 0 < profile.percentage_of_nodes_to_score < 100:
            yield f"  percentageOfNodesToScore {profile.percentage_of_nodes_to_score}"
        for entry in written.get("pluginConfig", ()):
            if entry.get("args"):
                yield f"  args of {entry['name']}: {json.dumps(entry['args'], ensure_ascii=False, sort_keys=True)}"
    for extender in document["extenders"]:
        verbs = [verb for verb in ("filter", "prioritize", "preempt", "bind") if f"{verb}Verb" in extender]
        yield f"extender {extender.get('urlPrefix', '')}: {', '.join(verbs) or '-'}"
    election = config.leader_election
    yield f"Lease {election.resource_namespace}/{election.resource_name}" if election.leader_elect else "no Lease"
