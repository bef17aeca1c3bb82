"""`berth queue`."""

from __future__ import annotations

import click

from scheduler.cli._insight import Source, output_option, progress, source_options, team_option


@click.command("queue")
@source_options(namespace_help="List only the jobs of this namespace.")
@team_option
@output_option
def command(source: Source, team: str | None, output: str) -> None:
    """List the jobs that wait, in the order in which they are tried, with when each may start."""
    from scheduler.insight.queue import waiting_jobs
    from scheduler.insight.queue_text import queue_lines
    from scheduler.insight.teams import teams_under

    scene = source.whole_scene()
    teams = None if team is None else teams_under(scene, team)
    answer = waiting_jobs(scene, progress)
    answer.jobs = [
        job
        for job in answer.jobs
        if source.given_namespace in (None, job.namespace) and (teams is None or job.team in teams)
    ]
    source.show(output, answer, queue_lines(answer))
