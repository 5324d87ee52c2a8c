"""`streamrbf merge`."""

from pathlib import Path

import click

import streamrbf
from streamrbf.cli import options
from streamrbf.cli.command import Command
from streamrbf.cli.models import announce_saved, learn
from streamrbf.cli.paths import MODEL, check_output, expand
from streamrbf.cli.terminal import working


@click.command(cls=Command)
@click.argument("models", nargs=-1, required=True)
@options.out(required=True)
def merge(models: tuple[str, ...], out: Path) -> None:
    """Merge MODELS that learned different shards of the data into one."""
    paths = expand(models)
    if len(paths) < 2:
        raise click.UsageError("Name at least two models.")
    check_output(out, MODEL, paths)
    with working(f"Merging {len(paths):,} models"):
        shards = [streamrbf.load(path) for path in paths]
        for shard in shards:
            for _, x, y in shard._notes.get("waiting", ()):
                learn(shard, x, y)
        merged = streamrbf.merge(shards)
    marks = {mark for s in shards for mark in s._notes.get("spelling", {}).get("missing", ())}
    merged._notes["spelling"] = {**merged._notes.get("spelling", {}), "missing": sorted(marks)}
    merged.save(out)
    announce_saved(merged, out)
