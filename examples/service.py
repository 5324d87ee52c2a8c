"""A small service that quotes delivery times, and learns each when its parcel arrives.

It keeps no rows itself, and carries on from its checkpoint after a restart.

Usage: python examples/service.py [CHECKPOINT]
"""

import heapq
import sys
import tempfile
from pathlib import Path

import numpy as np

import streamrbf

CHECKPOINT_EVERY = 500  # labels


class Quotes:
    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint = checkpoint
        self.model = streamrbf.load(checkpoint) if checkpoint.exists() else streamrbf.Regressor()

    def quote(self, parcel: str, details: dict) -> tuple[float, float]:
        """The hours within which nine in ten such parcels arrive."""
        return self.model.predict_interval_one(details, id=parcel)

    def delivered(self, parcel: str, hours: float) -> None:
        try:
            self.model.learn_label(parcel, hours)
        except KeyError:  # it was quoted after the last checkpoint, and before a crash
            return
        if self.model.n_rows % CHECKPOINT_EVERY == 0:
            self.model.save(self.checkpoint)


def main(checkpoint: Path) -> None:
    random, service, under_way, held = np.random.default_rng(0), Quotes(checkpoint), [], []
    for hour in range(3000):
        if hour == 1700:
            service = Quotes(checkpoint)  # as after a crash
        details = {"to": str(random.choice(["Oslo", "Tromsø"])), "kg": random.uniform(0.1, 20)}
        hours = (20 + 30 * (details["to"] == "Tromsø") + details["kg"]) * random.lognormal(0, 0.1)
        lower, upper = service.quote(f"parcel {hour}", details)
        held.append(lower <= hours <= upper)
        heapq.heappush(under_way, (hour + hours, f"parcel {hour}", hours))
        while under_way[0][0] <= hour:
            service.delivered(*heapq.heappop(under_way)[1:])
    print(f"The last 1,000 quotes held {np.mean(held[-1000:]):.0%} of the times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1] if sys.argv[1:] else f"{folder}/quotes.model"))
