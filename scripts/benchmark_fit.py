"""Time `Regressor.fit` on raw rows, by their number and by the number of threads."""

import argparse
import time

import numpy as np
import pandas as pd

import streamrbf

N_SHOPS, N_ITEMS = 50, 20_000


def sales(n_rows: int, seed: int) -> pd.DataFrame:
    """A date, two columns of text and three numbers, in no order. The noise has deviation 1.

    Items are drawn by Zipf's law, so most of them are rare.
    """
    random, levels = np.random.default_rng(seed), np.random.default_rng(0).normal(size=N_ITEMS)
    odds = 1 / np.arange(1, N_ITEMS + 1)
    shop, item = (
        random.integers(N_SHOPS, size=n_rows),
        random.choice(N_ITEMS, n_rows, p=odds / odds.sum()),
    )
    when = pd.Timestamp("2024") + pd.to_timedelta(random.integers(366 * 24, size=n_rows), "h")
    x = random.random((n_rows, 3))
    y = 4 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * np.sin(shop) * x[:, 2] + levels[item]
    y += np.sin(when.hour * np.pi / 12) + (when.day_of_week > 4) + random.normal(size=n_rows)
    rows = pd.DataFrame(x).add_prefix("x").assign(when=when, shop=shop, item=item, y=y)
    return rows.assign(shop="s" + rows["shop"].astype(str), item="i" + rows["item"].astype(str))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, streamrbf.get_threads()])
    arguments = parser.parse_args()

    few, test = sales(3000, seed=1), sales(20_000, seed=0)
    streamrbf.Regressor().fit(few.drop(columns="y"), few.y)  # loads the compiled code
    print(
        "| rows | threads | fit, s | CPU, s | test RMSE | 90% interval holds |\n"
        + "|---:" * 6
        + "|"
    )
    for n_rows in arguments.rows:
        rows = sales(n_rows, seed=1)
        for n_threads in arguments.threads:
            streamrbf.set_threads(n_threads)
            start, cpu_start = time.perf_counter(), time.process_time()
            model = streamrbf.Regressor().fit(rows.drop(columns="y"), rows.y)
            seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
            rmse = np.sqrt(np.mean((model.predict_many(test, level=False) - test.y) ** 2))
            lower, upper = model.predict_interval_many(test, level=False)
            print(
                f"| {n_rows:,} | {n_threads} | {seconds:.1f} | {cpu:.1f} | {rmse:.3f} "
                f"| {test.y.between(lower, upper).mean():.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
