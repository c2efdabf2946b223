from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shardtool import storage
from shardtool.storage import shell


def test_a_command_runs_once_for_all_who_want_its_output():
    storage.Scratch.path()
    command = f"echo ran >> '{Path.cwd()}/runs'; sleep 0.1; echo audio"
    with ThreadPoolExecutor(4) as pool:
        (copy,) = set(pool.map(shell.output_copy, [command] * 4))
    assert (Path(copy).read_text(), Path("runs").read_text()) == ("audio\n", "ran\n")
