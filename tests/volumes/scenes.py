"""What the tests of the volume plugins share."""

from scheduler.volumes.stock import choices_of
from tests.harness import World, node
from tests.volumes.builders import LAZY, LOCAL, ZONE


def world_of(*objects, **options):
    """The nodes a, b and c, each in a zone of its name, and the classes `local` and `lazy`."""
    return World(*(node(name, labels={ZONE: name}) for name in "abc"), LOCAL, LAZY, *objects, **options)


def chosen(placed):
    """By claim, the name of its volume, or None for one to be provisioned."""
    return {claim.metadata.name: volume and volume.key for claim, volume in choices_of(placed)}


def without(*plugins):
    disabled = [{"name": name} for name in plugins]
    return {"profiles": [{"schedulerName": "berth", "plugins": {"multiPoint": {"disabled": disabled}}}]}
