import re

from river import datasets, evaluate, metrics

import streamrbf


def test_the_demo_prints_measured_errors_and_speeds(run):
    scores = re.findall(r"(?m)^(streamrbf|River) \D+ ([\d.]+) +[\d,.]+ *$", run("demo").stdout)
    model = streamrbf.Regressor()
    error = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()
    assert [name for name, _ in scores] == ["streamrbf", "River"]
    assert scores[0][1] == f"{error:.4g}"
