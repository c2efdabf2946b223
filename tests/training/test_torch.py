import errno
import gzip
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from shardtool import DataError, Loader, UsageError
from shardtool.training.steps import Fbank, SpecAugment, Tokenize
from tests.helpers import audio, clips, tar, write_files
from tests.training.batches import same

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

ROOT = Path(__file__).parents[2]
STEPS = [Tokenize(str.encode), Fbank(8), SpecAugment(frequency_limit=3)]


@pytest.mark.parametrize(("workers", "start"), [(0, None), (3, "fork"), (1, "spawn")])
def test_resuming_is_exact_whatever_was_fetched_ahead(workers, start):
    Path("a.tar.gz").write_bytes(gzip.compress(tar(clips(14, samples=2500))))

    def loader(state=None):
        return Loader("a.tar.gz", STEPS, max_frames=50, order="shuffled", epochs=3, state=state)

    whole = list(loader())
    ahead = DataLoader(loader(), None, num_workers=2, multiprocessing_context="fork")
    begun = list(islice(ahead, 3))
    torch.save(begun[-1].state, "state.pt")
    resumed = loader(torch.load("state.pt", weights_only=True))
    rest = list(DataLoader(resumed, None, num_workers=workers, multiprocessing_context=start))
    assert same(begun + rest, whole)
    assert all(isinstance(part, torch.Tensor) for part in rest[0].split(2)[0][1:5])


def noting_the_type(batch):
    return isinstance(batch.inputs, torch.Tensor), np.array(batch.inputs.tolist(), np.float32)


def when_full(file, size, share=torch.UntypedStorage._new_shared_fd_cpu):
    if size > 1000:
        raise OSError(errno.ENOSPC, "No space left on device")
    return share(file, size)


@pytest.mark.parametrize(
    "change",
    [
        None,
        (torch.UntypedStorage, "_new_shared_fd_cpu", None),
        (
            torch.UntypedStorage,
            "_new_shared_fd_cpu",
            lambda _, size: torch.UntypedStorage(size).fill_(7),
        ),
        (torch.UntypedStorage, "_new_shared_fd_cpu", when_full),
        (torch.multiprocessing, "get_sharing_strategy", lambda: "file_system"),
    ],
)
def test_batches_survive_a_change_in_torchs_private_calls(change, monkeypatch):
    loader = Loader(write_files("in", clips(3)), batch_size=3, epochs=1)
    if change:
        monkeypatch.setattr(*change)
    ((shared, inputs),) = DataLoader(
        loader, None, num_workers=1, multiprocessing_context="fork", collate_fn=noting_the_type
    )
    assert shared == (change is None and sys.platform == "linux")
    assert np.array_equal(inputs, loader[0].inputs)


def test_mistakes_with_a_dataloader_are_refused(pairs):
    with pytest.raises(UsageError, match="epochs=N"):
        list(DataLoader(Loader(pairs, batch_size=4), batch_size=None))
    with pytest.raises(UsageError, match="batch_size=None"):
        list(DataLoader(Loader(pairs, batch_size=4, epochs=1)))


def test_a_workers_error_names_the_sample():
    loader = Loader(write_files("in", clips(3)), batch_size=1, epochs=1)
    write_files("in", {"u001.wav": audio()[:100]})
    batches = iter(DataLoader(loader, None, num_workers=1, multiprocessing_context="fork"))
    with pytest.raises(DataError, match="key u001"):
        list(batches)
    list(batches)  # Ends the worker; left to the garbage collector, that takes five seconds.


def test_the_documented_model_learns(monkeypatch, capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(ROOT)
    torch.set_num_threads(1)
    exec(code, {})
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 20
    assert max(losses[-3:]) < min(losses[:3]) / 2


def test_a_distributed_run_must_name_its_ranks(pairs, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    with pytest.raises(UsageError, match="one of 4"):
        Loader(pairs, batch_size=4)
    assert len(Loader(pairs, batch_size=4, ranks=1)) == 3


def test_a_script_that_keeps_its_loader_ends_quietly(packed):
    script = f"""
import shardtool, torch
loader = shardtool.Loader({str(packed)!r}, batch_size=4, epochs=1)
for batch in torch.utils.data.DataLoader(loader, batch_size=None, num_workers=1):
    pass
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == 0
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_memory_is_used_again_only_once_no_part_of_its_batch_is_held(workers):
    loader = Loader(write_files("in", clips(24)), batch_size=3, order="shuffled", epochs=8)
    expected, held = list(loader), {}
    for number, batch in enumerate(
        DataLoader(loader, None, num_workers=workers, multiprocessing_context="fork")
    ):
        assert np.array_equal(batch.inputs, expected[number].inputs)
        if number % 5 == 0:
            held[number] = batch.inputs[1:].numpy()
    assert all(np.array_equal(part, expected[number].inputs[1:]) for number, part in held.items())
