"""Find three faults in a pump's readings, with no labels: a spike, a stuck sensor and a night run.

The readings are simulated. The last two faults have no unusual value.

Usage: python examples/machine_faults.py [PICTURE]
"""

import sys
from datetime import datetime, timedelta

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa

from streamrbf import AnomalyDetector, plot

PER_DAY = 96


def readings():
    random, steps = np.random.default_rng(0), np.arange(35 * PER_DAY)
    flow = 60 - 20 * np.cos(2 * np.pi * steps / PER_DAY) + random.normal(0, 2, len(steps))
    flow[15 * PER_DAY + 40] = 130
    flow[22 * PER_DAY + 24 : 23 * PER_DAY + 24] = 60
    flow[30 * PER_DAY : 30 * PER_DAY + 8] += 35
    times = [datetime(2024, 3, 1) + timedelta(minutes=15 * int(step)) for step in steps]
    return pa.table({"time": times, "flow": flow, "volts": random.normal(230, 2, len(steps))})


def draw():
    table, detector = readings(), AnomalyDetector()
    for x in table.to_pylist():
        n_alarms, score = detector.n_alarms, detector.score_one(x)
        detector.learn_one(x)
        if detector.n_alarms > n_alarms:
            print(f"Alarm at {x['time']:%d %B %H:%M}: flow {x['flow']:.0f}, score {score:.5f}")
    figure, ax = plt.subplots(figsize=(9, 3.8), dpi=120, layout="constrained")
    plot.anomalies(detector, table, ax=ax)
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()
