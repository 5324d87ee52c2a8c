"""The build backend: setuptools', but a wheel also holds the machine code of every model.

An editable install compiles nothing, and nor does a build with STREAMRBF_PRECOMPILE=0. If compiling
fails, the wheel stays one of pure Python, whose models compile when they are first used.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403  (the hooks that are not defined below)

# isort: split
# Without build isolation, this may be the copy that setuptools has just put on the path.
from packaging import tags
from packaging.requirements import Requirement

# Where Numba has wheels. Elsewhere, to ask for it would be to build LLVM, and fail the install.
_PLATFORMS = r"manylinux.*_(x86_64|aarch64)|macosx.*_arm64|win_amd64"


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Compiling runs the package, so it needs the package's dependencies."""
    needed = build_meta.get_requires_for_build_wheel(config_settings)
    if _should_compile():
        project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
        needed += map(_with_installed_numba, project["dependencies"])
    return needed


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    name = build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)
    wheel = Path(wheel_directory, name)
    if _should_compile():
        try:
            wheel = _repack(wheel, _compile(wheel))
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"warning: this wheel will compile on first use. {error}", file=sys.stderr)
    return wheel.name


def _should_compile() -> bool:
    has_numba = any(re.fullmatch(_PLATFORMS, platform) for platform in tags.platform_tags())
    return has_numba and os.environ.get("STREAMRBF_PRECOMPILE") != "0"


def _with_installed_numba(dependency: str) -> str:
    """Code is for one release of Numba. pip keeps the one that is installed, if it is allowed."""
    wanted = Requirement(dependency)
    if wanted.name == "numba":
        for found in metadata.distributions(name="numba", path=[sysconfig.get_path("platlib")]):
            if re.fullmatch(r"[\d.]+", found.version) and found.version in wanted.specifier:
                return f"numba=={found.version}"
    return dependency


def _compile(wheel: Path) -> dict[str, bytes]:
    """Compile the very sources that the wheel holds. Returns the files to add to it."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        cache = Path(folder, "cache")
        # The builder's own settings of Numba must not shape the code that others get.
        ignored = "NUMBA_", "PYTHONSAFEPATH"
        settings = {key: value for key, value in os.environ.items() if not key.startswith(ignored)}
        subprocess.run(
            [sys.executable, "-m", "streamrbf", "compile", "--portable"],
            cwd=folder,
            env=settings | {"NUMBA_CACHE_DIR": str(cache)},
            check=True,
        )
        files = sorted((cache / "streamrbf").iterdir())
        return {f"streamrbf/machine_code/{file.name}": file.read_bytes() for file in files}


def _repack(pure: Path, code: dict[str, bytes]) -> Path:
    """Replace a pure wheel by one with this code, tagged for this Python and this system."""
    tag, release = next(tags.sys_tags()), pure.name.removesuffix("-py3-none-any.whl")
    record, description = f"{release}.dist-info/RECORD", f"{release}.dist-info/WHEEL"
    with zipfile.ZipFile(pure) as archive:
        files = code | {name: archive.read(name) for name in archive.namelist() if name != record}
    text = files[description].replace(b"Root-Is-Purelib: true", b"Root-Is-Purelib: false")
    files[description] = text.replace(b"py3-none-any", str(tag).encode())
    lines = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    wheel = pure.with_name(f"{release}-{tag}.whl")
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    pure.unlink()
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
