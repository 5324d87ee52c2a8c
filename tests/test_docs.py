"""The manual's code runs, its links resolve, and its reference is complete."""

import ast
import dataclasses
import doctest
import importlib
import inspect
import operator
import re
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import streamrbf
from tests.support import trained

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CLASSES, ESTIMATORS = (
    [kind for name in module.__all__ if inspect.isclass(kind := getattr(module, name))]
    for module in (streamrbf, streamrbf.sklearn)
)
API = (ROOT / "docs/api.md").read_text("utf-8")

FENCED = re.compile(
    r"(?P<skipped><!-- not run -->\s*)?^```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S
)


def python_blocks(text):
    """The blocks to run, each padded so that a traceback gives its line in the page."""
    return [
        "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        for block in FENCED.finditer(text)
        if block["language"] == "python" and not block["skipped"]
    ]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        has_anchor = anchor and target.suffix == ".md"
        if not target.exists() or (has_anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


PAGES_WITH_CODE = [page for page in PAGES if python_blocks(page.read_text("utf-8"))]
MODULES_WITH_EXAMPLES = [
    ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for source in sorted(ROOT.glob("streamrbf/**/*.py"))
    if ">>> " in source.read_text("utf-8")
]


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """Examples may write files, open figures and set the number of threads."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")
    streamrbf.set_threads(None)


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_code_runs(page, sandbox, monkeypatch):
    module = types.ModuleType("page")  # importable, so that what a page defines can be pickled
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in python_blocks(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), vars(module))


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module, sandbox):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_only_unmarked_python_blocks_are_run():
    text = "<!-- not run -->\n```python\na\n```\n```console\nb\n```\n```python\nc\n```\n"
    assert python_blocks(text) == ["\n" * 8 + "c\n"]


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](page.md#c) [3](other.md) [4](https://example.org)")
    assert broken_links(page) == ["page.md#c", "other.md"]


def undocumented(names):
    return [name for name in names if not re.search(rf"`{re.escape(name)}[`(]", API)]


def test_api_lists_every_public_name():
    assert undocumented(streamrbf.__all__) == []


def test_every_plot_is_listed():
    page = (ROOT / "docs/plots.md").read_text("utf-8")
    assert [name for name in streamrbf.plot.__all__ if f"`{name}(" not in page] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES]
    assert [path for path in paths if f"]({path})" not in readme] == ["README.md"]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_api_lists_every_parameter_with_its_default(kind):
    name = re.sub("Multi|Regressor|Classifier", "", kind.__name__) or "Default models"
    pattern = rf"^(?:## {name}|### (?:All classes|{name}))\n(.*?)(?=^#)"
    sections = "".join(re.findall(pattern, API, re.M | re.S))
    listed = dict(re.findall(r"^\| ?`(\w+)` ?\| ?`(.+?)` ?\|", sections, re.M))
    for name, parameter in inspect.signature(kind).parameters.items():
        assert ast.literal_eval(listed[name]) == parameter.default, name


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_api_lists_every_method_and_attribute(kind):
    assert undocumented(name for name in dir(kind) if not name.startswith("_")) == []


def test_api_lists_every_field_of_what_was_learned(single_family_class):
    model = trained(single_family_class, 30)
    table = model.units if hasattr(model, "units") else model.basis
    assert undocumented(field.name for field in dataclasses.fields(table)) == []


def example_for(thing):
    """The docstring's own example, or that of the class that it points to."""
    text = " ".join((thing.__doc__ or "").split())
    if pointer := re.search(r"See `([\w.]+)` for an example", text):
        text = operator.attrgetter(pointer[1])(streamrbf).__doc__
    return text.partition(">>> ")[2]


@pytest.mark.parametrize("kind", [*CLASSES, *ESTIMATORS], ids=repr)
def test_help_leads_to_an_example_of_every_method(kind):
    assert example_for(kind)
    for name, member in inspect.getmembers(kind):
        if isinstance(member, property) and not name.startswith("_"):
            assert member.__doc__, name
        elif is_our_method(member) and not name.startswith("_"):
            assert f".{name}(" in example_for(member), name


def is_our_method(member):
    return inspect.isfunction(member) and member.__module__.startswith("streamrbf.")
