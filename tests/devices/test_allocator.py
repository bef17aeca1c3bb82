from collections import Counter
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.devices.allocator import Demand, Offer, Option, _Search, allocate
from scheduler.devices.errors import ClaimError, Refused


def demand(*counts, distinct=()):
    options = tuple(Option(0, count, constraints=tuple(range(len(distinct)))) for count in counts)
    return Demand(options, tuple((index,) for index in range(len(counts))), distinct)


def holds(wanted, offers, picks):
    """The rules, stated with no regard for speed."""
    drawn = Counter()
    for device, offer in enumerate(offers):
        users = [option for option, taken in picks if taken == device]
        ordinary = [option for option in users if not wanted.options[option].admin]
        if any(offer.uses[option] is False for option in users):
            return False
        if offer.room is None:
            if len(ordinary) > 1 or len({wanted.options[option].claim for option in users}) < len(users):
                return False
        elif sum(offer.uses[option][0] for option in ordinary) > offer.room[0]:
            return False
        for counter, amount, left in offer.counters if ordinary else ():
            drawn[counter] += amount
            if drawn[counter] > left:
                return False
    for index, distinct in enumerate(wanted.distinct):
        values = [offers[taken].values[index] for option, taken in picks if index in wanted.options[option].constraints]
        if values and len(set(values)) != (len(values) if distinct else 1):
            return False
    return True


def first_by_brute_force(wanted, offers):
    def ways(request):
        for option in request:
            selected = [index for index, offer in enumerate(offers) if offer.uses[option] is not None]
            if selected:
                for devices in combinations(selected, wanted.options[option].wanted or len(selected)):
                    yield [(option, device) for device in devices]

    every = ([pick for way in chosen for pick in way] for chosen in product(*map(ways, wanted.requests)))
    return next((picks for picks in every if holds(wanted, offers, picks)), None)


@st.composite
def problems(draw):
    distinct = tuple(draw(st.lists(st.booleans(), max_size=2)))
    options, requests, claim = [], [], 0
    for _ in range(draw(st.integers(1, 3))):
        first = len(options)
        for _ in range(draw(st.integers(1, 2))):
            constraints = tuple(index for index in range(len(distinct)) if draw(st.booleans()))
            count, admin = draw(st.sampled_from([1, 1, 1, 2, 2, 3, None])), draw(st.integers(0, 7)) == 7
            options.append(Option(claim, count, admin, constraints))
        requests.append(tuple(range(first, len(options))))
        claim += draw(st.booleans())
    left = {name: draw(st.integers(1, 5)) for name in "ab"}
    kinds = []
    for _ in range(draw(st.integers(1, 4))):
        room = draw(st.sampled_from([None, None, None, (2,), (3,)]))
        takes = [(), (), None] if room is None else [(1,), (2,), None]
        uses = tuple(draw(st.sampled_from(takes if option.wanted else [*takes, False])) for option in options)
        counters = tuple((name, draw(st.integers(1, 3)), left[name]) for name in draw(st.sampled_from(["", "a", "ab"])))
        kinds.append(Offer(uses, tuple(draw(st.integers(0, 2)) for _ in distinct), room, counters))
    offers = draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=6))
    return Demand(tuple(options), tuple(requests), distinct), offers


@settings(derandomize=True, max_examples=500, deadline=None)
@given(problems())
def test_the_answer_is_the_first_solution_of_an_exhaustive_search(problem):
    expected = first_by_brute_force(*problem)
    assert allocate(*problem) == expected
    assert _Search(*problem, 10**6, look_ahead=True).run() == expected


def overlapping(requests, devices):
    """No two devices are alike: each is refused by one request."""
    return [Offer(tuple(None if r == d else () for r in range(requests))) for d in range(devices)]


@pytest.mark.parametrize(
    ("wanted", "offers"),
    [
        (demand(32), [Offer(((),))] * 31),
        (demand(16, 16), [Offer(((), ()))] * 31),
        (demand(*[1] * 24), overlapping(24, 23)),
        (demand(16, distinct=(False,)), [Offer(((),), (index % 4,)) for index in range(60)]),
        (demand(*[1] * 16, distinct=(True,)), [Offer(((),) * 16, (index % 15,)) for index in range(60)]),
        (demand(32), [Offer(((),), counters=((index % 8, 1, 3 + (index % 8 > 0)),)) for index in range(56)]),
        (demand(12), [Offer(((),), counters=(("memory", 100 + index, 1200),)) for index in range(40)]),
    ],
    ids=["one request", "two requests", "unlike devices", "matching", "distinct", "partitions", "one counter"],
)
def test_one_device_short_is_refused_well_within_the_budget(wanted, offers):
    assert allocate(wanted, offers, steps=20_000) is None


def test_a_search_that_exceeds_its_budget_is_given_up():
    offers = [Offer(tuple((10 + claim,) for claim in range(21)), room=(100 + index,)) for index in range(4)]
    with pytest.raises(Refused, match="timed out"):
        allocate(demand(*[1] * 21), offers, steps=5000)


def test_hundreds_of_devices_for_one_pod_need_no_deep_recursion():
    wanted = Demand(tuple(Option(claim, 32) for claim in range(20)), tuple((claim,) for claim in range(20)))
    assert len(allocate(wanted, [Offer(((),) * 20)] * 640)) == 640


def test_a_selector_error_counts_only_if_the_search_reaches_its_device():
    good, broken = Offer(((),)), Offer(("no such key",))
    assert allocate(demand(1), [good, broken]) == [(0, 0)]
    assert allocate(demand(1, 1), [Offer((None, "no such key"))]) is None
    for wanted, offers in [(1, [broken, good]), (2, [good, broken]), (3, [good, broken]), (None, [good, broken])]:
        with pytest.raises(ClaimError, match="no such key"):
            allocate(demand(wanted), offers)


def test_an_alternative_that_would_overfill_its_claim_is_passed_over():
    wanted = Demand((Option(0, 20), Option(0, 20), Option(0, 12)), ((0,), (1, 2)))
    assert Counter(option for option, _ in allocate(wanted, [Offer(((), (), ()))] * 40)) == {0: 20, 2: 12}
