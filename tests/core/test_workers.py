import threading

import pytest

import roadgraph as rg
from roadgraph.core.progress import report
from roadgraph.core.workers import cores, shares, spread, together


def test_calls_overlap_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=10)
    with rg.workers(3):
        assert spread(lambda item: (meeting.wait(), item)[1], "abc") == list("abc")


def test_one_worker_stays_on_the_calling_thread():
    with rg.workers(1):
        assert together(threading.get_ident, threading.get_ident) == [threading.get_ident()] * 2


def test_nested_work_shares_the_cores():
    with rg.workers(6):
        assert together(cores, cores) == [3, 3]
        assert cores() == 6


def test_errors_and_progress_reach_the_caller():
    heard = []
    with rg.workers(2), rg.on_progress(lambda stage, *_: heard.append(stage)):
        spread(report, "ab")
        with pytest.raises(ZeroDivisionError):
            spread(lambda number: 1 / number, [1, 0])
    assert sorted(heard) == ["a", "b"]


@pytest.mark.parametrize("count", [0, 1, 9, 10, 1001])
def test_shares_cover_the_range_once(count):
    with rg.workers(3):
        assert [at for part in shares(count, 10) for at in range(count)[part]] == list(range(count))


def test_no_workers_is_refused():
    with pytest.raises(rg.InputError, match="1 or more"), rg.workers(0):
        pass
