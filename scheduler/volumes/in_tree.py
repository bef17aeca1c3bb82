"""Volumes of Kubernetes' old built-in plugins, as the CSI drivers that have replaced those see them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler.objects.pod_schema import Volume
from scheduler.objects.selectors import Expression, NodeSelector, NodeSelectorTerm
from scheduler.objects.volumes import PersistentVolume, VolumeSpec

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"


class InTree(NamedTuple):
    plugin: str
    source: str
    """The attribute that a Pod's volume and a PersistentVolume's spec both have for it."""
    id_field: str
    driver: str
    zone_label: str = ""
    """The driver's own, if its nodes have one."""


_AWS = InTree(
    "kubernetes.io/aws-ebs", "aws_elastic_block_store", "volumeID", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"
)
_GCE = InTree("kubernetes.io/gce-pd", "gce_persistent_disk", "pdName", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_CINDER = InTree(
    "kubernetes.io/cinder", "cinder", "volumeID", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
_AZURE = InTree("kubernetes.io/azure-disk", "azure_disk", "diskURI", "disk.csi.azure.com")
_PORTWORX = InTree("kubernetes.io/portworx-volume", "portworx_volume", "volumeID", "pxd.portworx.com")
_MIGRATED = {each.plugin: each for each in (_AWS, _GCE, _CINDER, _AZURE, _PORTWORX)}


def plugin_of(spec: Volume | VolumeSpec) -> InTree | None:
    return next((each for each in _MIGRATED.values() if getattr(spec, each.source) is not None), None)


def driver_for(provisioner: str) -> str:
    return _MIGRATED[provisioner].driver if provisioner in _MIGRATED else provisioner


def handle_of(plugin: InTree, spec: Volume | VolumeSpec, labels: Mapping[str, str]) -> str:
    """What tells this disk from the driver's others."""
    source: dict[str, Any] = getattr(spec, plugin.source)
    name = str(source.get(plugin.id_field, ""))
    if plugin is _AWS:  # Also written aws://ZONE/ID.
        return name.rstrip("/").rpartition("/")[2]
    if plugin is _GCE:
        zones = (labels.get(OLD_ZONE) or labels.get(ZONE) or "UNSPECIFIED").split(ZONE_SEPARATOR)
        scope = f"regions/{zones[0].rpartition('-')[0]}" if zones[1:] else f"zones/{zones[0]}"
        return f"projects/UNSPECIFIED/{scope}/disks/{name}"
    return name


def migrated_affinity(plugin: InTree, volume: PersistentVolume) -> NodeSelector | None:
    """The volume's affinity in the driver's zone label. If it names no zone, its own zone label is added."""
    terms = volume.affinity.node_selector_terms if volume.affinity else ()
    keys, labels = {each.key for term in terms for each in term.match_expressions}, volume.metadata.labels
    zone = next((key for present in (keys, labels) for key in (ZONE, OLD_ZONE) if key in present), None)
    if zone is None or not plugin.zone_label:
        return volume.affinity
    renamed = {zone: plugin.zone_label} | ({OLD_REGION: REGION} if zone == OLD_ZONE else {})
    added: tuple[Expression, ...] = ()
    if zone not in keys and (zones := tuple(filter(None, labels[zone].split(ZONE_SEPARATOR)))):
        added, terms = (Expression(key=zone, operator="In", values=zones),), terms or (NodeSelectorTerm(),)

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        expressions = [
            msgspec.structs.replace(e, key=renamed.get(e.key, e.key)) for e in term.match_expressions + added
        ]
        return NodeSelectorTerm(match_expressions=tuple(expressions), match_fields=term.match_fields)

    return NodeSelector(node_selector_terms=tuple(map(translated, terms))) if terms else volume.affinity
