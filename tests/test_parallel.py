import threading
import time

import pytest

from locusfit.caching import cached_property
from locusfit.parallel import Workers


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_nested_loops_keep_their_order_and_their_limit(threads):
    running, most = set(), []

    def leaf(value):
        running.add(threading.get_ident())
        most.append(len(running))
        time.sleep(0.001)
        running.discard(threading.get_ident())
        return value

    with Workers(threads) as workers:
        rows = workers.map(lambda n: workers.map(leaf, range(n)), [0, 40, 3, 1, 9])
    assert rows == [list(range(n)) for n in (0, 40, 3, 1, 9)]
    assert max(most) == threads


def test_a_cached_property_is_computed_once_and_instances_do_not_take_turns():
    both, calls = threading.Barrier(2, timeout=20), []

    class Region:
        @cached_property
        def value(self):
            calls.append(self)
            return both.wait()  # raises unless two instances are in here together

    regions = [Region(), Region()]
    with Workers(4) as workers:
        assert sorted(workers.map(lambda region: region.value, regions * 2)) == [0, 0, 1, 1]
    assert len(calls) == 2


def test_an_error_stops_the_loop():
    done = []

    def work(item):
        time.sleep(0.001)
        done.append(1 / (item - 3))

    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(work, range(1000))
    assert len(done) < 900
