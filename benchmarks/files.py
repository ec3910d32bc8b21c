"""The time that a 50 MB CSV file takes to read, and how much it adds to the peak memory.

Each file is read in a process of its own, after the imports. It needs Linux.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LIMIT = 5  # times the file

# The header, and a row from an arm and two random whole numbers below a billion.
FILES = {
    "shortest rows": ("arm,reward", lambda arm, x, y: f"{arm},{x % 2}"),
    "short, few numbers": ("arm,reward", lambda arm, x, y: f"{arm},.{x % 10}"),
    "short, many numbers": ("arm,reward", lambda arm, x, y: f"{arm},0.{x}"),
    "costs": ("arm,reward,cost", lambda arm, x, y: f"{arm},{x % 2},{y % 9 + 1}"),
    "weights": ("arm,reward,weight", lambda arm, x, y: f"{arm},{x % 2},{y % 9 + 1}"),
    "costs and weights": ("arm,reward,cost,weight", lambda arm, x, y: f"{arm},{x % 2},1,{y % 9}"),
    "counts": ("arm,reward,count", lambda arm, x, y: f"{arm},{x % 2},{y % 9 + 1}"),
    "decimal commas": ("arm;reward", lambda arm, x, y: f"{arm};0,{x}"),
    "currency": ("arm,reward", lambda arm, x, y: f"{arm},${x / 100}"),
    "100,000 arms": ("arm,reward", lambda arm, x, y: f"{y % 100_000},{x % 2}"),
    "200 columns": ("arm,reward" + ",other" * 198, lambda arm, x, y: f"{arm},{x}" + f",{y}" * 198),
    "long notes": ("arm,reward,note", lambda arm, x, y: f'{arm},{x},"' + f"{y} said\n" * 999 + '"'),
}
READ = """
import re, sys, time, pandas, jaxbai as jb

def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

before, began = kilobytes("VmRSS"), time.process_time()
jb.Empirical.from_csv(sys.argv[1], **{role: role for role in sys.argv[2:]})
print(1024 * (kilobytes("VmHWM") - before), time.process_time() - began)
"""


def write(path, header, row, size):
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(header + "\n")
        while file.tell() < size:
            numbers = rng.integers(10**9, size=(100, 3)).tolist()
            file.write("".join(row("abcde"[arm % 5], x, y) + "\n" for arm, x, y in numbers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FILES, default=FILES, metavar="NAME")
    parser.add_argument("--megabytes", type=float, default=50)
    options = parser.parse_args()
    worst = 0
    for name in options.only:
        header, row = FILES[name]
        roles = [role for role in ("arm", "reward", "cost", "weight", "count") if role in header]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "pulls.csv"
            write(path, header, row, options.megabytes * 1e6)
            printed = subprocess.check_output([sys.executable, "-c", READ, path, *roles])
            added, seconds = map(float, printed.split())
            ratio = added / path.stat().st_size
        worst = max(worst, ratio)
        print(f"{name:20} {added / 1e6:5.0f} MB {ratio:5.1f} x {seconds:5.1f} CPU s", flush=True)
    sys.exit(f"over {LIMIT} times the file" if worst >= LIMIT else 0)


if __name__ == "__main__":
    main()
