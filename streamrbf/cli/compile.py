"""`streamrbf compile`."""

import logging
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import click

import streamrbf
from streamrbf.cli.command import Command
from streamrbf.cli.terminal import notice, working

_MOST_WORKERS = 3  # more would only compile the same functions at the same time


@click.command("compile", cls=Command)
@click.option(
    "--portable", is_flag=True, help="For all processors of this one's class, as in a wheel."
)
def compile_all(portable: bool) -> None:
    """Compile every model now, so that no later process has to.

    An install from a wheel has its code already. Otherwise run this while building an image. The
    cache may then be read-only. NUMBA_CACHE_DIR chooses its folder.
    """
    from streamrbf.cli.workloads import WORKLOADS  # `--help` needs no Numba.
    from streamrbf.numerics.compile import cache, processor

    if not os.access(cache.writable_folder(), os.W_OK) and not cache.SHIPPED.is_dir():
        raise ValueError("No folder for the cache can be written. Name one in NUMBA_CACHE_DIR.")
    settings = processor.portable_settings() if portable else {}
    n_workers = min(streamrbf.get_threads(), _MOST_WORKERS, len(WORKLOADS))
    context = multiprocessing.get_context("spawn")
    with working("Compiling"), ProcessPoolExecutor(n_workers, context, _start, (settings,)) as pool:
        list(pool.map(_run, range(len(WORKLOADS))))
    notice(f"Every model is compiled. New code is cached in {cache.writable_folder()}.")


def _start(settings: dict[str, str]) -> None:
    os.environ.update(settings)  # before Numba is imported
    logging.disable(logging.WARNING)


def _run(number: int) -> None:
    from streamrbf.cli.workloads import WORKLOADS
    from streamrbf.numerics.compile import cache

    WORKLOADS[number]()
    if cache.failed_writes:
        raise ValueError(
            f"{cache.writable_folder()} did not keep the code: {cache.failed_writes[0].strerror}. "
            "Name another folder in NUMBA_CACHE_DIR."
        )
