"""Build the zip of the four Lambda functions, for Python 3.12 on Linux, on any system.

It holds tailrace and its `LIBRARIES`. Lambda's runtime has boto3. The same sources give the same
bytes.
"""

import shutil
import subprocess
import sys
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

ROOT = Path(__file__).resolve().parents[1]
# boto3 brings a urllib3 too, but which version is up to the runtime.
LIBRARIES = ("msgspec", "urllib3")
MACHINES = {"x86_64": "x86_64", "arm64": "aarch64"}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist" / "tailrace-lambda.zip")
    parser.add_argument("--architecture", choices=MACHINES, default="x86_64")
    parser.add_argument("--python", default="python3.12", help="to compile with, if it is there")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        install_libraries(folder, MACHINES[options.architecture])
        leftovers = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "src" / "tailrace", folder / "tailrace", ignore=leftovers)
        shutil.copy(ROOT / "LICENSE", folder)
        compile_all(folder, options.python)
        archive(folder, options.output)
    print(f"{options.output}: {options.output.stat().st_size / 1e6:.1f} MB")


def install_libraries(folder: Path, machine: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    command += ["--target", str(folder), "--no-compile", "--no-deps", "--only-binary=:all:"]
    command += ["--python-version=3.12", "--implementation=cp", "--root-user-action=ignore"]
    command += [f"--platform={it}_{machine}" for it in ("manylinux2014", "manylinux_2_28")]
    command += [f"{name}=={version(name)}" for name in LIBRARIES]
    if subprocess.run(command).returncode:
        sys.exit(f"pip could not fetch {' and '.join(LIBRARIES)} for Lambda.")


def compile_all(folder: Path, python: str) -> None:
    """Lambda's code folder is read-only, so each cold start would compile it all again."""
    is_312 = [python, "-c", "import sys; sys.exit(sys.version_info[:2] != (3, 12))"]
    if not shutil.which(python) or subprocess.run(is_312, capture_output=True).returncode:
        print(f"{python} is no Python 3.12 here, so cold starts will be slower.", file=sys.stderr)
        return
    options = ["-q", "--invalidation-mode=unchecked-hash", "-s", str(folder), "-p", "/var/task"]
    subprocess.run([python, "-m", "compileall", *options, str(folder)], check=True)


def archive(folder: Path, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(output, "w") as file:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = ZipInfo(path.relative_to(folder).as_posix())
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Readable by all.
            file.writestr(entry, path.read_bytes(), ZIP_DEFLATED)


if __name__ == "__main__":
    main()
