"""What each further sample costs the process that coordinates a Dask cluster."""

import argparse
import os
import shutil
import subprocess

import psutil

from tests.servers import dask

from .harness import Bench, link_tars, shardtool

FEW, MANY = 100_000, 1_000_000


def jobs(bench, count):
    corpus, packed, bare = bench.corpus(f"tiny-{count}"), bench.out / "set", bench.out / "bare"
    yield "`pack` of a folder", ["pack", corpus, "-o", packed]
    yield "`pack --shuffle` of a set", ["pack", packed, "--shuffle", "-o", bench.out / "again"]
    yield "`manifest` of a folder", ["manifest", corpus]
    yield "`manifest` of a set", ["manifest", packed]
    yield "`manifest --sort` of a set", ["manifest", packed, "--sort"]
    yield "`verify`", ["verify", packed]
    link_tars(packed, bare)
    yield "`index`", ["index", bare]
    yield "`cmvn`", ["cmvn", packed]


def costs(bench, count, address, scheduler):
    """For each job: the coordinator's CPU seconds and peak bytes, and the scheduler's seconds."""
    shutil.rmtree(bench.out, ignore_errors=True)
    for title, arguments in jobs(bench, count):
        command = shardtool(*arguments, "--quiet", "--cluster", address)
        before = sum(scheduler.cpu_times()[:2])
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0, command
        scheduling = sum(scheduler.cpu_times()[:2]) - before
        yield title, (used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, scheduling)
    shutil.rmtree(bench.out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", required=True, help="for the corpora and about 8 GB of shards")
    bench = Bench(parser.parse_args().folder)
    with dask(2) as (address, processes):
        scheduler = psutil.Process(processes[0].pid)
        few, many = (dict(costs(bench, count, address, scheduler)) for count in (FEW, MANY))
    print("| Job | CPU | Memory | CPU a sample | Memory a sample | Scheduler's CPU a sample |")
    for title, (seconds, peak, _) in many.items():
        each = [(b - a) / (MANY - FEW) for a, b in zip(few[title], many[title], strict=True)]
        cells = f"{each[0] * 1e6:.1f} µs", f"{each[1]:.0f} B", f"{each[2] * 1e6:.1f} µs"
        print(f"| {title} | {seconds:.1f} s | {peak / 1e6:.0f} MB | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
