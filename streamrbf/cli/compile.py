"""`streamrbf compile`."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import click

from streamrbf.cli.command import Command
from streamrbf.cli.terminal import notice, working


@click.command("compile", cls=Command)
def compile_all() -> None:
    """Compile every model now, so that no later process has to.

    Run it while building an image. The cache may then be read-only. NUMBA_CACHE_DIR chooses its
    folder.
    """
    import streamrbf
    from streamrbf.cli import workloads  # `--help` needs no Numba.

    if not os.access(workloads.cache_folder(), os.W_OK):
        raise ValueError("No folder for the cache can be written. Name one in NUMBA_CACHE_DIR.")
    n_processes = min(streamrbf.get_threads(), len(workloads.FAMILIES))
    with working("Compiling"):
        # Processes that write one file at once may spoil it, so one more pass mends or confirms.
        passes = [[[name] for name in workloads.FAMILIES], *[[workloads.FAMILIES]] * 2]
        for jobs in passes:
            with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool:
                has_compiled = list(pool.map(workloads.run, jobs))
            if not any(has_compiled):
                break
        else:
            raise ValueError(f"{workloads.cache_folder()} does not keep the code. Is it full?")
    notice(f"Every model is compiled, and cached in folders such as {workloads.cache_folder()}.")
