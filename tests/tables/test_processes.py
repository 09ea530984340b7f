"""Sharing a process with other threads, and being forked."""

import subprocess
import sys
from threading import Event, Thread

import pytest
from threadpoolctl import threadpool_info

from driftwise.core.threads import single_threaded_blas


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_the_first_caller_in_is_the_first_out():
    entered, released, left, finished = (Event() for _ in range(4))

    def first():
        with single_threaded_blas():
            entered.set()
            released.wait()
        left.set()
        finished.wait()

    before, thread = blas_threads(), Thread(target=first, daemon=True)
    if before == {1}:
        pytest.skip("BLAS has only one thread to give back")
    thread.start()
    entered.wait()
    with single_threaded_blas():
        released.set()
        left.wait()
        during = blas_threads()
    after = blas_threads()
    finished.set()
    assert (min(during), after) == (1, before)


FORKING = """
import multiprocessing, driftwise as dw, polars as pl
columns = dict(time="t", state="x", reward="x")
def rows(reader):
    try:
        return len(getattr(dw, reader)("log.csv", **columns))
    except ValueError as error:
        return "spawn" in str(error)
{}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(rows, ["read", "scan"]).get(30))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.parametrize(
    ("before", "expected"),
    [("dw.read", [3, 3]), ("rows('read')", [True, True]), ("pl.Series(range(10**5)).shuffle().sort()", [True, True])],
)
def test_a_forked_worker_reads_or_says_why_it_cannot(tmp_path, before, expected):
    (tmp_path / "log.csv").write_text("t,x\n0,5\n1,6\n2,7\n")
    done = subprocess.run([sys.executable, "-c", FORKING.format(before)], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.strip() == str(expected), done.stderr
