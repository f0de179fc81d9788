"""A virtual environment for each engine, so that none pays for another's packages."""

import compileall
import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS = {
    "tailrace": f"--editable={ROOT}",
    "duckdb": "duckdb==2.0.1",
    # This version listens on loopback only. Check that again, with `ss -ltn`, before changing it.
    "pyclink": "pyclink==0.12.2",
}


@cache
def programs(engine: str) -> Path | None:
    """Return the `bin` folder of an engine's environment, or None if it cannot be installed."""
    folder, recipe = ROOT / f".venv-{engine}", f"{sys.version}\n{REQUIREMENTS[engine]}\n"
    if engine == "tailrace":
        recipe += (ROOT / "pyproject.toml").read_text()
        compileall.compile_dir(ROOT / "src", quiet=2)  # As installing a wheel does.
    stamp = folder / ".installed"
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"Installing {engine} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        pip = [folder / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
        if subprocess.run([*pip, "install", "--quiet", REQUIREMENTS[engine]]).returncode:
            return None
        stamp.write_text(recipe)
    return folder / "bin"
