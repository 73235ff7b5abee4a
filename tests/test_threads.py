import threading

import pytest

from epidsl.common.threads import parallel_map, threads


@pytest.mark.parametrize("count", [1, 2, 5])
def test_nested_work_keeps_its_order_and_its_threads(count):
    used = set()

    def leaf(number):
        used.add(threading.get_ident())
        return number * number

    with threads(count):
        table = parallel_map(lambda row: parallel_map(leaf, range(row)), range(30))
    assert table == [[n * n for n in range(row)] for row in range(30)] and len(used) <= count
    assert used & {thread.ident for thread in threading.enumerate()} <= {threading.get_ident()}, "a thread outlived the run"


def test_a_thread_that_has_finished_its_own_work_joins_the_other_s():
    both = threading.Barrier(2, timeout=30)
    with threads(2):
        assert sorted(parallel_map(lambda size: parallel_map(lambda _: both.wait(), range(size)), [0, 2])[1]) == [0, 1]


def test_the_earliest_error_is_the_one_raised():
    with threads(3), pytest.raises(KeyError, match="4"):
        parallel_map(lambda number: dict.fromkeys(range(4))[number], range(50))
