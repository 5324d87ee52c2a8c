"""Portable code, and processors without AVX2."""

import json
import platform

import pytest

from streamrbf.numerics.compile import processor
from tests.support import run_python

HASWELL = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse4.2,+xsave,-sha"


@pytest.mark.parametrize(
    ("features", "name"),
    [
        (HASWELL, "x86-64-v3"),
        (HASWELL + ",+avx512f", "x86-64-v3"),
        (HASWELL.replace("+avx2", "-avx2"), "generic"),
        (HASWELL.replace("+fma", "-fma"), "generic"),
        ("+neon,+sve", "generic"),
        ("", "generic"),
    ],
)
def test_portable_code_uses_only_what_the_processor_has(features, name):
    found, used = processor.portable_target(features)
    assert found == name
    assert set(used.split(",")) - {""} <= set(features.split(","))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")
def test_vector_code_on_the_oldest_x86(tmp_path):
    """The tests of `Lanes` and `Line` pass on SSE2 alone, with no fused multiply-add."""
    code = """
        import json, pytest, sys
        files = ["tests/numerics/test_vector.py", "tests/numerics/compile/test_codes.py"]
        assert pytest.main(["-q", "--noconftest", "-p", "no:cacheprovider", *files]) == 0
        from tests.numerics.test_vector import apply_exp_and_log
        print(json.dumps("".join(apply_exp_and_log.inspect_asm().values())))
    """
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = run_python(code, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **settings)
    assembly = json.loads(printed.splitlines()[-1])
    assert "mulpd" in assembly
    assert "ymm" not in assembly
    assert "vfmadd" not in assembly
