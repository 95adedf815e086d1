"""Sets up a virtual environment and runs something in it. Needs nothing but Python.

python run.py demo            compile a few functions and time them beside NumPy
python run.py test [ARGS]     run the tests; ARGS go to pytest
python run.py older-cpus      run the tests of generated code again as AVX2 and as SSE2 code
python run.py lint            run ruff and mypy
"""

import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("TRACEDSL_VENV", ROOT / ".venv"))
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
GENERATED_CODE = ["programs", "ops", "fuzz", "shapes", "scalar_ops", "vector_math", "guard_pages"]


def python(*arguments: str, **variables: str) -> None:
    if status := subprocess.run([PYTHON, *arguments], cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(status)


def install(extra: str = "") -> None:
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    python("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")


def main() -> None:
    match sys.argv[1:]:
        case ["demo"]:
            install()
            python("benchmarks/demo.py")
        case ["test", *arguments]:
            install("test")
            python("-m", "pytest", "-q", "-n", "auto", *arguments)
        case ["older-cpus"]:
            install("test")
            files = [f"tests/test_{name}.py" for name in GENERATED_CODE]
            for cpu in ("haswell", "x86-64") if platform.machine().lower() in ("x86_64", "amd64") else ():
                python("-m", "pytest", "-q", "-n", "auto", *files, TRACEDSL_CPU=cpu)
        case ["lint"]:
            install("lint,onnx")
            python("-m", "ruff", "check")
            python("-m", "mypy")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
