from tests.devices.builders import allocated, claim, resource_slice, user
from tests.integration.support import node, pod, wait_bound, wait_for
from tests.integration.test_observe import start
from tests.packing.scenes import CONFIG, GPUS
from tests.serve.web import call, total


def test_a_new_leader_learns_the_mix_and_reports_what_is_stranded(plane, api, berth):
    def run(name, gpus, cpu):
        wanted = api.create(claim(name, count=gpus))
        return wait_bound(api, api.create(user(name, requests={"cpu": cpu}))), len(allocated(api.get(wanted)))

    api.create_all([GPUS, node("first"), resource_slice("first", 2)])
    leader = berth(CONFIG)
    assert run("pair", 2, "1") == ("first", 2)
    leader.kill()
    api.create_all([node("two"), resource_slice("two", 2), node("three"), resource_slice("three", 3)])

    _, port = start(berth, config=CONFIG)
    # The fullest node has two GPUs free, but only this one keeps room for a pair.
    assert run("single", 1, "1") == ("three", 1)
    api.create(pod("hog", {"cpu": "3"}, nodeName="three"))
    wait_for(lambda: total(call(port, "/metrics", token=plane.token).text, "berth_stranded_gpus") == 2)
