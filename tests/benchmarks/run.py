"""Time shardtool beside its peers."""

import argparse
import compileall
import importlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import shardtool
import shardtool_cli

from .harness import SHARDTOOL, Bench

SCENARIOS = sorted(path.stem for path in Path(__file__).with_name("scenarios").glob("[a-z]*.py"))
DISK = Path(tempfile.gettempdir(), "shardtool-bench")


def seconds(command, race, bench):
    shutil.rmtree(bench.out, ignore_errors=True)
    bench.out.unlink(missing_ok=True)
    if race.before:
        race.before()
    is_shell = isinstance(command, str)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    start = time.perf_counter()
    done = subprocess.run(
        command if is_shell else list(map(str, command)),
        shell=is_shell,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr.decode()}")
    return time.perf_counter() - start


def against(environment, race):
    def moved(text):
        return str(text).replace(str(Path(SHARDTOOL).parent), str(Path(environment, "bin")))

    peer = moved(race.ours) if isinstance(race.ours, str) else list(map(moved, race.ours))
    return replace(race, peer_name="the baseline", peer=peer, target=1)


def verdict(ratio, target):
    if target is None:
        return "none"
    return f"{target:.2g}x" if ratio >= target else f"{target:.2g}x, missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; all by default")
    parser.add_argument("--folder", required=True, help="for the corpora; best memory-backed")
    parser.add_argument("--disk", default=DISK, help="for the corpora that are read cold")
    parser.add_argument("--runs", type=int, default=5, help="of each side; the median counts")
    parser.add_argument("--only", default="", help="only the races with this in their title")
    parser.add_argument("--baseline", help="a virtual environment whose shardtool is every peer")
    arguments = parser.parse_args()
    for package in (shardtool, shardtool_cli):  # As installing a wheel does.
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)

    bench = Bench(arguments.folder, arguments.disk)
    print("| Job | shardtool | Peer | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for name in arguments.scenarios or SCENARIOS:
        for race in importlib.import_module(f".scenarios.{name}", __package__).races(bench):
            if arguments.only not in race.title:
                continue
            if arguments.baseline:
                race = against(arguments.baseline, race)
            seconds(race.ours, race, bench)  # Warms the caches for both.
            sides = race.ours, race.peer
            runs = [[seconds(side, race, bench) for side in sides] for _ in range(arguments.runs)]
            ours, peer = map(statistics.median, zip(*runs, strict=True))
            cells = [race.title, f"{ours:.3f} s", race.peer_name, f"{peer:.3f} s"]
            cells += [f"{peer / ours:.2f}x", verdict(peer / ours, race.target)]
            print(f"| {' | '.join(cells)} |", flush=True)
    shutil.rmtree(bench.out, ignore_errors=True)


if __name__ == "__main__":
    main()
