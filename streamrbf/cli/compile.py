"""`streamrbf compile`."""

import logging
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

    if not os.access(folder := workloads.cache_folder(), os.W_OK):
        raise ValueError("No folder for the cache can be written. Name one in NUMBA_CACHE_DIR.")
    n_workers = min(streamrbf.get_threads(), len(workloads.LEARNER_JOBS))
    context = multiprocessing.get_context("spawn")
    with working("Compiling"):
        with ProcessPoolExecutor(n_workers, context, logging.disable, (logging.WARNING,)) as pool:
            jobs = [pool.submit(job) for job in workloads.LEARNER_JOBS]
            workloads.compile_step()
            for job in jobs:
                job.result()
        workloads.use_every_model()
    if not workloads.is_all_cached():
        raise ValueError(f"{folder} did not keep all of the code. Is its disk full?")
    notice(f"Every model is compiled, and cached in folders such as {folder}.")
