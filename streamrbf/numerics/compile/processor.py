"""The class of processors for which portable code is compiled. This module needs no Numba."""

from __future__ import annotations

from llvmlite import binding

# What the x86-64-v3 level requires, in LLVM's names.
_V3 = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse4.2,+xsave"


def portable_target(features: str) -> tuple[str, str]:
    """LLVM's name and features for the class that a processor with these features is in.

    On x86 the line is drawn at AVX2 and fused multiply-add, on which both speed and bits depend.
    """
    is_v3 = set(_V3.split(",")) <= set(features.split(","))
    return ("x86-64-v3", _V3) if is_v3 else ("generic", "")


def portable_settings() -> dict[str, str]:
    """The environment in which Numba compiles for this processor's whole class."""
    name, features = portable_target(binding.get_host_cpu_features().flatten())
    return {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
