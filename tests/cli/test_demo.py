import re

import numba
from river import datasets, evaluate, metrics
from streamrbf.cli.compiling import announcing_compilation

import streamrbf


def test_the_demo_prints_measured_errors_and_speeds(run):
    scores = re.findall(r"(?m)^(streamrbf|River) \D+ ([\d.]+) +[\d,.]+ *$", run("demo").stdout)
    model = streamrbf.NGnetRegressor()
    error = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()
    assert [name for name, _ in scores] == ["streamrbf", "River"]
    assert scores[0][1] == f"{error:.4g}"


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    double = numba.njit(lambda x: 2 * x)
    for n_notices in (1, 0):
        with announcing_compilation():
            double(1), double(1.0)
        assert capsys.readouterr().err.count("Compiling") == n_notices
