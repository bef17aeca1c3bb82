"""Writes scheduler/scene/api_fields.json: the fields that any supported Kubernetes has in the kinds that Berth reads.

They come from the models of each release of the `kubernetes` package. Importing those would take longer than most
answers do, and one release knows neither the fields that came after it nor those that have gone.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

RELEASES = range(30, 38)
TABLE = Path(__file__).resolve().parent.parent / "scheduler" / "scene" / "api_fields.json"
KINDS = {
    "": "LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod ReplicationController Service",
    "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
    "batch": "CronJob Job",
    "coordination.k8s.io": "Lease",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodDisruptionBudget",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice",
    "scheduling.k8s.io": "PodGroup PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
}
VERSIONS = {
    "DeviceTaintRule": ("v1", "v1beta2", "v1alpha3"),
    "PodGroup": ("v1beta1", "v1alpha3", "v1alpha2"),
}
# The models call a quantity text, but it may be written as a number.
QUANTITIES = re.compile(
    r"\w+\.(allocatable|allocatedResources|capacity|consumedCapacity|limits|overhead|podFixed|requests|resources)"
    r" \{\}str"
    r"|\w+\.(capacity|divisor|maximumVolumeSize|perContainer|perPod|quantity|sizeLimit|\w+Multiplier) str"
    r"|V1LimitRangeItem\.\w+ \{\}str|V1CapacityRequestPolicy(Range)?\..*|V1(Counter|DeviceCapacity)\.value str"
)


def models_of(wheel: Path) -> dict[str, dict[str, str]]:
    models = {}
    with zipfile.ZipFile(wheel) as files:
        for path in files.namelist():
            if re.fullmatch(r"kubernetes/client/models/[a-z]\w+\.py", path):
                source = files.read(path).decode()
                name = re.search(r"^class (\w+)", source, re.MULTILINE)[1]
                types, spellings = _table(source, "openapi_types"), _table(source, "attribute_map")
                models[name] = {spellings[key]: _type(f"{name}.{spellings[key]}", types[key]) for key in types}
    return models


def _table(source: str, name: str) -> dict[str, str]:
    return ast.literal_eval(re.search(rf"^    {name}\b.* = (\{{[^}}]*\}})", source, re.MULTILINE)[1])


def _type(field: str, spelt: str) -> str:
    """`[]T` is a list of T, and `{}T` a mapping to T."""
    spelt = re.sub(r"[lL]ist\[", "<", re.sub(r"[dD]ict[\[(]str, ", "{}", spelt)).rstrip("])").replace("<", "[]")
    if QUANTITIES.fullmatch(f"{field} {spelt}"):
        return re.sub(r"\bstr$", "quantity", spelt)
    return spelt.replace("datetime", "str")


def table_of(wheels: list[Path]) -> dict[str, dict[str, str]]:
    """By the name of each type, its fields. A kind's type is named `apiVersion kind`."""
    models: dict[str, dict[str, str]] = {}
    for wheel in sorted(wheels):
        for name, fields in models_of(wheel).items():
            models[name] = models.get(name, {}) | fields
    table = {}
    for group, kinds in KINDS.items():
        for kind in kinds.split():
            for version in VERSIONS.get(kind, ("v1",)):
                name = f"{version.capitalize()}{kind}"
                prefixed = f"{group.partition('.')[0].capitalize()}{name}"  # If two groups have such a type.
                table[f"{group}/{version} {kind}".lstrip("/")] = models.get(prefixed) or models[name]
    while missing := {each.lstrip("[]{}") for fields in table.values() for each in fields.values()} & (
        models.keys() - table.keys()
    ):
        table |= {name: models[name] for name in missing}
    return table


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for release in RELEASES:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
            subprocess.run([*pip, f"--dest={folder}", f"kubernetes=={release}.*"], check=True)
        types = table_of(list(Path(folder).glob("*.whl")))
    lines = (f"{json.dumps(name)}: {json.dumps(types[name], sort_keys=True)}" for name in sorted(types))
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
