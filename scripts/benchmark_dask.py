"""Time `streamrbf.distributed.fit` on Parquet files, with one worker and with two.

Each fit has a new local cluster, which first fits a few rows so that compiled code is loaded.
The default model, `auto`, is given the raw rows of benchmark_fit.py, and the others numbers.
"""

import argparse
import logging
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from benchmark_fit import sales
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP

import streamrbf
from streamrbf.distributed import _RemoteDataset

FAMILIES = {
    "auto": "Regressor",
    "ngnet": "NGnetRegressor",
    "rbf": "RBFRegressor",
    "kernel": "KernelRegressor",
}
N_FEATURES = 8
ROWS_PER_FILE = 250_000


def friedman(n_rows: int, seed: int) -> pd.DataFrame:
    """Friedman's first problem: five features that matter, and noise of deviation 1."""
    random = np.random.default_rng(seed)
    x = random.random((n_rows, N_FEATURES))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    y += 5 * x[:, 4] + random.normal(size=n_rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def problem_of(family: str) -> Callable[[int, int], pd.DataFrame]:
    return sales if family == "auto" else friedman


def write_files(family: str, folder: Path, n_rows: int) -> None:
    for number, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
        rows = problem_of(family)(min(ROWS_PER_FILE, n_rows - start), number + 1)
        rows.to_parquet(folder / f"{number:05}.parquet")


def count_writes() -> None:
    """From now on, count the bytes of every message that this process sends."""
    write, TCP.bytes_sent = TCP.write, 0

    async def counting_write(self: TCP, *arguments: Any, **options: Any) -> int:
        size = await write(self, *arguments, **options)
        TCP.bytes_sent += size
        return size

    TCP.write = counting_write


def bytes_sent(client: Client) -> int:
    """By the workers, and by this process, which holds the client and the scheduler."""
    return TCP.bytes_sent + sum(client.run(lambda: TCP.bytes_sent).values())


def cpu_seconds(client: Client) -> float:
    """Of the workers and of this process."""
    return time.process_time() + sum(client.run(time.process_time).values())


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


class Passes:
    """Times each pass over the workers' rows, and counts its traffic."""

    def __init__(self, client: Client) -> None:
        self.client, self.seconds, self.bytes = client, [], []

    def _measured(self, reduce: Callable[..., Any]) -> Callable[..., Any]:
        def measured_reduce(*arguments: Any) -> Any:
            sent, start = bytes_sent(self.client), time.perf_counter()
            summary = reduce(*arguments)
            self.seconds.append(time.perf_counter() - start)
            self.bytes.append(bytes_sent(self.client) - sent)
            return summary

        return measured_reduce

    def __enter__(self) -> "Passes":
        self.originals = _RemoteDataset.reduce, _RemoteDataset.reduce_remote
        _RemoteDataset.reduce, _RemoteDataset.reduce_remote = map(self._measured, self.originals)
        return self

    def __exit__(self, *error: object) -> None:
        _RemoteDataset.reduce, _RemoteDataset.reduce_remote = self.originals


def measure(family: str, folder: Path, n_workers: int, iterations: int) -> str:
    """One line of the table."""
    model = getattr(streamrbf, FAMILIES[family])()
    options = {"max_iter": iterations, "tol": 0, "n_init": 1} if family == "ngnet" else {}
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        few = problem_of(family)(1000, 0)
        client.run(type(model).fit, model.clone(), few.drop(columns="y"), few.y)
        streamrbf.distributed.fit(model, dd.from_pandas(few, npartitions=4), "y", **options)
        client.run(count_writes)
        with Passes(client) as passes:
            start, cpu_start = time.perf_counter(), cpu_seconds(client)
            streamrbf.distributed.fit(model, dd.read_parquet(folder), "y", **options)
            seconds, cpu = time.perf_counter() - start, cpu_seconds(client) - cpu_start
        memory = max(client.run(peak_memory).values())
    test = problem_of(family)(20_000, 0)
    rmse = np.sqrt(np.mean((model.predict_many(test.drop(columns="y")) - test.y) ** 2))
    # An NGnet fits a few thousand rows without the workers, once it has them all.
    pass_seconds, pass_bytes = np.mean(passes.seconds or 0), np.mean(passes.bytes or 0)
    return (
        f"| {family} | {n_workers} | {seconds:.1f} | {cpu:.1f} | {len(passes.seconds)} "
        f"| {pass_seconds:.2f} | {pass_bytes / 1e6:.2f} | {memory / 1e6:.0f} | {rmse:.3f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--iterations", type=int, default=2, help="of NGnet's EM over all rows")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    if min(arguments.rows, arguments.iterations) < 1:
        parser.error("--rows and --iterations must be positive")

    print(f"{arguments.rows:,} rows, {ROWS_PER_FILE:,} to a file.")
    print(f"NGnet's EM has one start, and is stopped after {arguments.iterations} iterations.")
    print("A pass is an EM iteration, a sweep of least squares, or a count of the categories.")
    print("Bytes are those of all messages between client, scheduler and workers.")
    print("The noise alone gives an RMSE of 1.\n")
    print(
        "| family | workers | fit, s | CPU, s | passes | s per pass | MB sent per pass "
        "| peak MB per worker | test RMSE |\n" + "|---" * 9 + "|"
    )
    count_writes()
    for family in arguments.families:
        with tempfile.TemporaryDirectory() as folder:
            write_files(family, Path(folder), arguments.rows)
            for n_workers in arguments.workers:
                print(measure(family, Path(folder), n_workers, arguments.iterations), flush=True)


if __name__ == "__main__":
    main()
