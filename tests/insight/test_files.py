import json

import pytest
import yaml

from scheduler.scene import manifests
from tests.harness import node, pod
from tests.insight.scenes import deployment

OBJECTS = [node("a"), node("b", {"cpu": "8"}), pod("old", {"cpu": "1"}, nodeName="b")]
YAML = yaml.safe_dump_all(OBJECTS)
TYPED = {"apiVersion": "v1", "kind": "NodeList", "items": [{**each, "kind": ""} for each in OBJECTS[:2]]}
FORMS = {
    "documents": YAML.encode(),
    "a list": yaml.safe_dump({"kind": "List", "items": OBJECTS}).encode(),
    "windows": YAML.replace("\n", "\r\n").encode("utf-16"),
    "json with a mark": json.dumps({"kind": "List", "items": OBJECTS}, indent=4).encode("utf-8-sig"),
    "joined json": "\n".join(json.dumps(each, indent=2) for each in OBJECTS).encode(),
    "joined json from windows": "\r\n".join(json.dumps(each) for each in OBJECTS).encode("utf-16"),
    "an array": json.dumps(OBJECTS).encode(),
    "a typed list": f"{json.dumps(TYPED)}\n{json.dumps(OBJECTS[2])}".encode(),
    "helm": b"---\n# Source: x\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: s, labels: }\n---\n"
    + YAML.encode(),
    "a dry run": f"NAME: x\nMANIFEST:\n---\n{YAML}\nNOTES:\n** Wait: it starts: soon".encode(),
    "large": json.dumps({"kind": "List", "items": OBJECTS}).encode() + b" " * 2**22,
    "large from windows": (json.dumps({"kind": "List", "items": OBJECTS}) + " " * 2**22).encode("utf-16"),
}


def replicas(cli, snapshot, **options):
    return cli.json("capacity", "-f", [deployment(requests={"cpu": "1"})], "--snapshot", snapshot, **options)[
        "replicas"
    ]


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_answer(cli, data):
    assert replicas(cli, "-", stdin=data) == 11


def test_a_folder_is_read_with_its_subfolders(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "pods").mkdir()
    (folder / "nodes.YML").write_text(yaml.safe_dump_all(OBJECTS[:2]))
    (folder / "pods/old.json").write_text(json.dumps(OBJECTS[2]))
    (folder / "README.md").write_text("# not: [yaml")
    assert replicas(cli, folder) == 11


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
BROKEN = {
    "kind: Node\nmetadata: {name: [\n": "in.yaml:",
    BOMB: "alias",
    "[" * 100_000: "nest",
    '{"kind": "List", "items": ' + "[" * 2**23: "deeper than the limit",
    '{"kind": "List",\n"items": [' + " " * 2**22 + "\n,": "in.yaml:3: this is not JSON",
    "just some words": "in.yaml:1: this is not a Kubernetes object",
    "\n\n" + yaml.safe_dump(node("a", {"cpu": "lots"})): "in.yaml:13: Node a: status.allocatable.cpu",
    yaml.safe_dump(pod("p") | {"spec": {"containers": "one"}}): "spec.containers: must be a list",
    yaml.safe_dump(pod("p", priorityClassName="gold")): "there is no PriorityClass gold",
    "kind: Pod\nmetadata: {name: p}": "no apiVersion",
}


@pytest.mark.parametrize(("text", "complaint"), BROKEN.items(), ids=BROKEN.values())
def test_a_broken_file_is_named_with_its_place(cli, text, complaint):
    (cli.folder / "in.yaml").write_text(text)
    assert complaint in cli.run("simulate", "--snapshot", cli.folder / "in.yaml", code=1).stderr


def test_text_is_read_as_it_was_written_or_not_at_all(tmp_path):
    path, text = tmp_path / "in.yaml", "kind: Node\nmetadata: {annotations: {place: café}}\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        (item,) = manifests.read_manifests([path], pytest.fail)
        assert json.loads(item.raw)["metadata"]["annotations"] == {"place": "café"}
    path.write_bytes(text.encode() + "# café".encode("cp1252"))
    with pytest.raises(manifests.InsightError, match=f"{path}:3: the file is not text in UTF-8"):
        manifests.read_manifests([path], pytest.fail)


def test_a_file_past_the_limit_is_refused_unread(cli):
    with (cli.folder / "huge.json").open("wb") as file:
        file.truncate(manifests.MAX_JSON_BYTES + 1)
    assert "limit of 1 GiB" in cli.run("simulate", "--snapshot", cli.folder / "huge.json", code=1).stderr


def test_unrelated_kinds_are_skipped_with_a_note(cli):
    other = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "s"}, "spec": 3}
    assert cli.json("simulate", "--snapshot", [other, *OBJECTS])["notes"] == ["skipped 1 Service"]
