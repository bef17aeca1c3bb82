"""The manual's commands, configurations and manifests are taken by the programs that they are meant for."""

import re
from itertools import pairwise

import click
import pytest
import yaml

from scheduler.cli.main import main
from tests.install.support import Admin, template
from tests.manual.pages import PAGES, ROOT, blocks, commands, prose

CONFIGURATION = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def documents(belongs):
    """But those of the tutorial on plugins, which has a test of its own."""
    return [
        pytest.param(each, id=block.id)
        for block in blocks("yaml")
        for each in yaml.safe_load_all(block.values[1])
        if belongs(each) and block.values[0].name != "plugins.md"
    ]


def parse(words):
    """Raises for a command or a flag that Berth lacks, or a flag without its value."""
    command, context = main, click.Context(main)
    while isinstance(command, click.Group) and words:
        _, command, words = command.resolve_command(context, words)
    command.make_parser(context).parse_args(list(words))


@pytest.mark.parametrize("words", commands("berth"))
def test_a_command_exists_with_its_flags(words):
    parse(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_in_the_prose_exist_with_their_flags(page):
    for text in re.findall(r"`berth ([a-z][^`]*)`", prose(page)):
        try:
            parse(text.split())
        except click.BadOptionUsage as error:  # The prose may name a flag without a value.
            assert "requires an argument" in error.message, text


@pytest.mark.parametrize("words", [each for each in commands("berth") if "examples/" in each.values[0][-1]])
def test_a_command_on_the_example_files_runs(cli, words, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert cli.run(*words).stdout


@pytest.mark.parametrize("words", commands("helm"))
def test_the_chart_takes_the_values_of_a_helm_command(words):
    pairs = [(flag, value) for flag, value in pairwise(words) if flag == "--set"]
    done = template({}, "berth", *(word.replace("$", "").replace("REGISTRY", "r") for pair in pairs for word in pair))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("values", documents(lambda each: "preset" in each))
def test_the_chart_takes_an_example_of_values(values):
    done = template(values)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("config", documents(lambda each: {"profiles", "extenders", "plugins"} & each.keys()))
def test_a_configuration_loads_without_a_warning(cli, config):
    whole = CONFIGURATION | ({"profiles": [config]} if "plugins" in config else config)
    assert cli.run("config", "check", cli.file(whole)).stderr == ""


def is_served_by_1_34(document):
    return "metadata" in document and document.get("apiVersion") not in (None, "scheduling.k8s.io/v1beta1")


def test_the_api_server_takes_the_manifests(plane):
    admin = Admin(plane)
    admin.kubectl("apply", "-f", "deploy/crds.yaml")
    admin.kubectl("wait", "--for=condition=Established", "-f", "deploy/crds.yaml")
    manifests = [each.values[0] for each in documents(is_served_by_1_34)]
    for manifest in manifests:
        manifest["metadata"].pop("namespace", None)
    file = plane.write("manual.json", {"apiVersion": "v1", "kind": "List", "items": manifests})
    taken = admin.kubectl("create", "--dry-run=server", "--validate=strict", "-f", file)
    assert taken.count("created") == len(manifests) >= 4
