"""The benchmark runs at small sizes, and scores correctly. Its timings are never judged."""

import gzip
import importlib
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.support import ROOT


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return lambda name: importlib.import_module(f"benchmarks.{name}")


@pytest.fixture
def benchmark(part):
    return lambda *arguments: CliRunner().invoke(part("commands").main, list(map(str, arguments)))


def first_table(result):
    assert result.exit_code == 0, result.output
    header, _, *rows = (
        line[2:-2].split(" | ") for line in result.stdout.split("\n\n")[1].split("\n")
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("command", "n_lines"),
    [
        ("streams --rows 110 --peers last", 9),
        ("parts --rows 110", 5),
        ("overheads --rows 10 --repeats 1", 4),
        ("wide --rows 10", 2),
        ("text --rows 10", 3),
        ("reading --rows 100 --repeats 1", 2),
        ("stalls --rows 50", 4),
        ("batch --rows 200 --centers 40 --repeats 1", 5),
        ("interpolation --points 6000", 6),
        ("threads --rows 40 --repeats 1", 8),
        ("growth --rows 10", 15),
        ("forecast --series 20 --months 14", 4),
        ("merging --rows 10", 4),
    ],
)
def test_command_prints_its_table(benchmark, command, n_lines):
    assert len(first_table(benchmark(*command.split()))) == n_lines


def test_folder_is_scored_on_its_last_column(benchmark, tmp_path):
    # Repeating a target that alternates between 0 and 1 misses by two standard deviations.
    lines = ["x,kind,y", *(f"{i % 7 or ''},{'abc'[i % 3]},{i % 2}" for i in range(120)), "1,a,"]
    (tmp_path / "a|b.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    (row,) = first_table(benchmark("streams", tmp_path, "--peers", "last"))
    assert (row["stream"], row["rows"], row["last value"]) == (r"a\|b.csv.gz", "120", "2.00")


def test_group_labels_remarks_and_hidden_files_are_passed_over(part, tmp_path):
    (tmp_path / "a.csv").write_text("Input,,Output,,\nx,z,y,remark,spare\n1,2,3,ok,\n4,5,6,ok,\n")
    (tmp_path / "._a.csv").write_bytes(b"\0\xff")
    sources = part("sources")
    [stream] = sources.folder_streams(tmp_path, None, sources.Spelling(), 10).values()
    assert [(x["x"], y) for x, y in stream] == [(1, 3), (4, 6)]


def test_short_file_is_refused_by_name(benchmark, tmp_path):
    (tmp_path / "short.csv").write_text("x,y\n1,2\n3,4\n")
    result = benchmark("streams", tmp_path)
    assert result.exit_code == 1
    assert "short.csv cannot be scored: it has 2 rows" in result.output


def test_error_leaves_out_the_first_hundred_rows(part):
    stream = [({}, y) for y in [1e6] * 100 + [0.0, 4.0]]
    assert part("streams").normalised_error([None] * 100 + [1.0, 3.0], stream) == 0.5


def test_coverage_counts_from_row_500(part):
    model = SimpleNamespace(
        learn_one=lambda x, y: None,
        predict_dist_one=lambda x: SimpleNamespace(mu=0.0, sigma=1.0),
        predict_interval_one=lambda x, coverage: (-2.0, 2.0),
    )
    stream = [({}, y) for y in [9.0] * 499 + [0.0, 1.6, -1.7, 3.0]]
    assert part("streams").coverage(model, stream).tolist() == [0.5, 0.75]


def test_only_wide_packed_fma_is_counted(part):
    narrow = "\tvfmadd231sd\t%xmm1, %xmm2, %xmm0\n\tvfmadd231pd\t%xmm1, %xmm2, %xmm0\n"
    assert part("vectors").packed_fma(narrow + "\tvmulpd\t%ymm1, %ymm2, %ymm0\n") == "none"
    assert part("vectors").packed_fma(narrow + "\tvfnmadd213pd\t(%rax), %ymm2, %ymm0") == "1 on ymm"
