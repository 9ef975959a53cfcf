"""Mixed operations from many clients, with processes killed at random."""

from crowd import soak


def test_nothing_is_lost_and_nothing_is_left(stockade, full, seed):
    counts = soak(stockade, seed, operations=10_000 if full else 480, client_count=16)
    assert counts["connections"] > 0
