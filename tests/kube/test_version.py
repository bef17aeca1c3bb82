import pytest
from aiohttp import web

from scheduler.kube.errors import KubeError
from scheduler.kube.version import server_minor


@pytest.mark.parametrize(
    ("answer", "minor"),
    [
        ({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}, 34),
        ({"major": "1", "minor": "31+", "gitVersion": "v1.31.9-eks-5d4a308"}, 31),
        ({"major": "", "minor": "", "gitVersion": "v1.36.1+k3s1"}, 36),
        ({"minor": "37", "emulationMajor": "1", "emulationMinor": "35", "gitVersion": "v1.37.0"}, 35),
        ({"minor": "33", "emulationMinor": "", "gitVersion": "v0.0.0-master"}, 33),
    ],
)
async def test_the_minor_version_is_read_as_vendors_write_it(server, answer, minor):
    server.fault = lambda call: web.json_response(answer)
    assert await server_minor(server.client()) == minor
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("status", "text"), [(200, "<html>"), (200, "[]"), (200, '{"gitVersion": "v0.0.0"}'), (403, "{}")]
)
async def test_an_answer_without_a_version_is_an_error(server, status, text):
    server.fault = lambda call: web.Response(status=status, text=text)
    with pytest.raises(KubeError):
        await server_minor(server.client())
