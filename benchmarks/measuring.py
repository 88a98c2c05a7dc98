"""Times a command and reads its peak memory.

On Linux a child's peak is never below its parent's, and a benchmark that builds a suite grows large.
So this file runs again as a small parent in between.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path


def measured_run(command: list[str], folder: str | Path) -> tuple[float, float, str]:
    """Wall seconds, peak megabytes and output. A command that fails ends the benchmark."""
    done = subprocess.run([sys.executable, __file__, *command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the command failed in {folder}:\n{done.stdout}{done.stderr}")
    seconds, megabytes = map(float, done.stderr.split())
    return seconds, megabytes, done.stdout


def plain_python(scratch: str | Path) -> str:
    """Installs only the product and xdist. The dev extra's plugins would slow both sides of a ratio alike."""
    folder, project = Path(scratch, "plain"), Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", project, "pytest-xdist"], check=True)
    return str(folder / "bin/python")


if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], stderr=subprocess.STDOUT, check=True)
    seconds = time.perf_counter() - started
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_a_unit
    print(seconds, peak / 1e6, file=sys.stderr)
