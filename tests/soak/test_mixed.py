"""Mixed operations from many clients, with processes killed at random."""

import pytest
from crowd import is_explained, mishaps_of, soak
from harness import Outcome


def test_nothing_is_lost_and_nothing_is_left(stockade, full, seed):
    counts = soak(stockade, seed, operations=10_000 if full else 480, client_count=16)
    assert counts["connections"] > 0


@pytest.mark.parametrize(
    ("verb", "jail", "exists", "excused"),
    [
        ("exec", "steady", False, set()),
        ("list", "plain", False, set()),
        ("run", "steady", False, {"kill"}),
        ("run", "gateway", False, {"kill", "gateway"}),
        ("exec", "own1", True, {"kill", "stop"}),
        ("exec", "plain", False, {"kill", "stop", "rm"}),
    ],
)
def test_a_call_is_excused_only_for_what_can_befall_its_jail(verb, jail, exists, excused):
    endings = {
        "kill": Outcome(137, "", ""),
        "stop": Outcome(143, "", ""),
        "rm": Outcome(125, "", f'stockade: there is no jail named "{jail}"'),
        "gateway": Outcome(125, "", "stockade: the network gateway died as it started"),
        "crash": Outcome(1, "", "stockade: no reply; it got signal 11 (Segmentation fault)"),
    }
    mishaps = mishaps_of(verb, jail, exists)
    assert {name for name, ending in endings.items() if is_explained(ending, mishaps)} == excused
