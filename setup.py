"""Build each Cython kernel once per instruction level; `fastsearch.kernels` picks at run time.

FASTSEARCH_CHECKED=1 adds bounds checks and AddressSanitizer. FASTSEARCH_LEVELS="avx2" builds only
the levels that it lists, and if it is empty, no kernels.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = "fastsearch.kernels.compiled"
SOURCES = Path(*PACKAGE.split("."))
CHECKED = os.environ.get("FASTSEARCH_CHECKED") == "1"
GENERATED = Path("build", "cython-checked" if CHECKED else "cython")

AVX2 = ["-mavx2", "-mfma", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    LEVELS |= {"avx2": AVX2, "avx512": AVX512}

# None of these reorders arithmetic or assumes finite values, as -ffast-math would.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-ffp-contract=fast"]
SANITIZER = ["-fsanitize=address", "-g", "-O1"] if CHECKED else []
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "show_performance_hints": False,
}


def extension(name: str, source: Path, flags: list[str], depends: list[str]) -> Extension:
    return Extension(
        f"{PACKAGE}.{name}",
        [str(source)],
        include_dirs=[str(SOURCES)],
        depends=depends,
        extra_compile_args=FLAGS + flags + SANITIZER,
        extra_link_args=SANITIZER,
    )


def at_level(module: Extension, level: str) -> Extension:
    """The module again under `level`. Its own one-line source gives it its own object file."""
    source = Path(module.sources[0])
    wrapper = GENERATED / level / source.name
    if not wrapper.exists():
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#include "{os.path.relpath(source, wrapper.parent)}"\n')
    depends = [str(source), *module.depends]
    return extension(f"{level}.{source.stem}", wrapper, LEVELS[level], depends)


def extensions(names: list[str], levels: list[str]) -> list[Extension]:
    shared = Extension(f"{PACKAGE}._cyutility", [str(GENERATED / "_cyutility.c")])
    GENERATED.mkdir(parents=True, exist_ok=True)
    modules = cythonize(
        [shared, *(extension(name, SOURCES / f"{name}.pyx", [], []) for name in names)],
        build_dir=str(GENERATED),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=shared.name,
    )
    common = [m for m in modules if m.name in (shared.name, f"{PACKAGE}.cpu")]
    return common + [at_level(m, level) for m in modules if m not in common for level in levels]


if __name__ == "__main__":
    names = sorted(path.stem for path in SOURCES.glob("*.pyx"))
    levels = os.environ.get("FASTSEARCH_LEVELS", " ".join(LEVELS)).split()
    setup(
        ext_modules=extensions(names, levels) if levels else [],
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
