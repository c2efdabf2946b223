"""How time and memory grow from one million samples to ten million. They share one short clip."""

import argparse
import os
import shutil
import subprocess
import time

import numpy as np
import psutil
import soundfile

from .harness import Bench, call, shardtool
from .scenarios.library import first_batch

KEY_STEP = 7_654_321
"""Coprime to any power of ten, so that the keys are distinct and in no order."""


def write_manifest(count, out):
    out.mkdir()
    for length in range(200, 210):
        soundfile.write(out / f"{length}.wav", np.full(length, 0.1), 8000)
    with open(out / "rows.csv", "w") as file:
        file.write("key,audio,text\n")
        for row in range(count):
            file.write(f"clip{row * KEY_STEP % count:08d},{200 + row % 10}.wav,a word\n")


def jobs(bench, count):
    rows = bench.made(f"rows-{count}", lambda out: write_manifest(count, out)) / "rows.csv"
    yield "`pack --shuffle`", shardtool("pack", rows, "--shuffle", "-o", bench.out, "--quiet")
    yield "`verify`", shardtool("verify", bench.out, "--quiet")
    yield "`manifest --sort`", shardtool("manifest", bench.out, "--sort", "--quiet")
    yield "`Loader`, to its first batch", call(first_batch, bench.out)


def measure(command):
    """Seconds, the CPU seconds of the first process, and the peak bytes of the largest."""
    start = time.perf_counter()
    pid = subprocess.Popen(command, stdout=subprocess.DEVNULL).pid
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    seconds, own = time.perf_counter() - start, sum(psutil.Process(pid).cpu_times()[:2])
    _, status, used = os.wait4(pid, 0)
    assert status == 0, command
    return seconds, own, used.ru_maxrss * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--folder", required=True, help="for about 3 kB a sample")
    arguments = parser.parse_args()
    bench = Bench(arguments.folder)
    print("| Job | Samples | Time | A sample | Coordinator's CPU | Memory | A sample |")
    for count in arguments.counts:
        shutil.rmtree(bench.out, ignore_errors=True)
        for title, command in jobs(bench, count):
            seconds, own, peak = measure(command)
            cells = [title, f"{count:,}", f"{seconds:.1f} s", f"{seconds / count * 1e6:.1f} µs"]
            cells += [f"{own:.1f} s", f"{peak / 1e6:.0f} MB", f"{peak / count:.0f} B"]
            print(f"| {' | '.join(cells)} |", flush=True)
    shutil.rmtree(bench.out)


if __name__ == "__main__":
    main()
