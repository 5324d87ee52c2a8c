"""Our passes only make compiling quicker: should an upgrade break them, Numba's own will do.

Those take minutes over the whole package, so they get only the functions named here, and the others
come from the cache. STREAMRBF_STOCK_PASSES=streamrbf gives them all.
"""

import json
import os

import pytest

import streamrbf
from tests.support import predict, run_python, surface, trained

# Between them they use states, `Lanes`, lines of codes and calls by address.
SAMPLE = "streamrbf.learners.neighbours.predict streamrbf.core.learner"

ON_STOCK_PASSES = """
    import json, sys
    from numba.core.compiler import Compiler
    from streamrbf.numerics.compile import cache, jit

    def load_unless_chosen(self, *arguments, load=cache.Cache.load_overload):
        name = f"{self._function.__module__}.{self._function.__name__}"
        return None if name.startswith(tuple(sys.argv[1:])) else load(self, *arguments)

    compiled = []
    jit.EntryCompiler = jit.CalleeCompiler = Compiler
    cache.Cache.load_overload = load_unless_chosen
    cache.Cache.save_overload = lambda _, __, result: compiled.append(result)

    from tests.numerics.compile.test_stock_passes import answers

    print(json.dumps([answers(), [list(each.metadata["pipeline_times"]) for each in compiled]]))
"""


def answers():
    return predict(trained(streamrbf.Regressor, 300, "fit"), surface(20, seed=1)[0]).tolist()


def test_stock_passes_give_the_same_answers():
    expected, chosen = answers(), os.environ.get("STREAMRBF_STOCK_PASSES", SAMPLE).split()
    found, pipelines = json.loads(run_python(ON_STOCK_PASSES, *chosen))
    assert len(pipelines) > 1
    assert all(names == ["nopython"] for names in pipelines)
    assert found == pytest.approx(expected, rel=1e-9)
