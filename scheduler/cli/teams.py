"""`berth teams`."""

from __future__ import annotations

import click

from scheduler.cli._insight import Source, output_option, source_options, team_option


@click.command("teams")
@source_options(namespace_help="List only the teams of this namespace's Pods, and those above them.")
@team_option
@output_option
def command(source: Source, team: str | None, output: str) -> None:
    """Show the tree of teams: what each is owed, uses, borrows and waits for."""
    from scheduler.insight.queue_text import team_lines
    from scheduler.insight.teams import teams_in, teams_of, teams_under, with_ancestors

    scene = source.whole_scene()
    answer = teams_of(scene)
    listed = {each.name for each in answer.teams} if team is None else teams_under(scene, team)
    if source.given_namespace is not None:
        listed &= teams_in(scene, source.given_namespace)
    listed = with_ancestors(scene, listed)
    answer.teams = [each for each in answer.teams if each.name in listed]
    source.show(output, answer, team_lines(answer))
