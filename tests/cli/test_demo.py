import re

from river import datasets, evaluate, metrics

import streamrbf


def test_the_demo_prints_what_each_model_really_does(run):
    printed = run("demo").stdout
    scores = re.findall(r"(?m)^(streamrbf|River) \D+ ([\d.]+) +[\d,.]+ *$", printed)
    assert [name for name, _ in scores] == ["streamrbf", "River"] * 2
    model = streamrbf.Regressor()
    error = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()
    assert scores[0][1] == f"{error:.4g}"
    assert 0 < float(scores[2][1]) < float(scores[3][1])

    ours, naive = re.search(r"error ([\d.]+), against ([\d.]+) ", printed).groups()
    assert float(ours) < float(naive) == 47.8

    assert re.findall(r"Alarm at row (\d+): (\w+)", printed) == [("700", "volts")]
