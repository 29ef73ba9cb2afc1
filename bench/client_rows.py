"""A new kernel of each client that generates C++, alone and under `preheat exec`: client_rows.py [WORK...]

The times are those of the client's whole build, its own code generation and linking included.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from client_setup import CLIENTS, Client
from ours import BIN, from_cold, require
from table import row, skip


def new_kernel(client: Client, repeats: int, has_gpu: bool) -> None:
    title = f"a new kernel of {client.title}, new process, PCH on disk"
    with from_cold() as preheat, tempfile.TemporaryDirectory() as scratch:
        environment = client.environment(preheat.environment, Path(scratch), has_gpu)
        if skip_reason := client.skip_reason(environment, has_gpu):
            skip(title, skip_reason)
            return

        def run(variant: int, *ahead: str) -> list[str]:
            return subprocess.check_output([*ahead, *client.command(variant)], env=environment, text=True).splitlines()

        served = [str(BIN / "preheat"), "exec", "--json", "--"]
        run(0, *served)
        turns = []
        for variant in range(1, 1 + repeats):
            *_, ours, last = run(variant, *served)
            summary = json.loads(last)
            require(summary["pch"], {"hit": summary["calls"]})
            turns.append((float(ours.split()[0]), float(run(variant)[-1].split()[0])))
    ours_ms, theirs_ms = map(median, zip(*turns, strict=True))
    row(title, "the same program alone", ours_ms, theirs_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help="some of: " + " ".join(client.work for client in CLIENTS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for client in CLIENTS:
        if client.work in arguments.works or not arguments.works:
            new_kernel(client, arguments.repeats, has_gpu=shutil.which("nvidia-smi") is not None)


if __name__ == "__main__":
    main()
