import asyncio

from scheduler.sdk import Plugin
from scheduler.testing import Harness, node, pod


def test_run_waits_for_a_hooks_answer_whichever_turn_of_the_loop_brings_it():
    class Dawdler(Plugin):
        async def permit(self, state, pod, node_name):
            for _ in range(int(pod.labels["turns"])):
                await asyncio.sleep(0)

    runs = (Harness(Dawdler, node("n"), pod("p", labels={"turns": str(turns)})).run() for turns in range(40))
    assert [each.node_of("p") for each in runs] == ["n"] * 40
