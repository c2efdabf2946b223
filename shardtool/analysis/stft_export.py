"""Writing the convolutional STFT to files, once it has proved itself."""

import os
from contextlib import ExitStack

import numpy as np

from .. import storage
from ..dsp.export import build_graphs, self_test
from ..dsp.graphs import FORWARD, INVERSE, Graphs
from ..dsp.judge import require_invertible
from ..dsp.settings import StftSettings
from ..dsp.transform import bases

BASES = "bases.npz"


def export_graphs(
    settings: StftSettings, folder: str, *, inverse_only: bool = False, takes_length: bool = True
) -> dict[tuple[int, int], float]:
    """Write the graphs, and return their largest error at each (batch, length) tried."""
    models = build_graphs(settings, takes_length)
    if inverse_only:
        del models[FORWARD]
    errors = self_test(Graphs(models.get(FORWARD), models[INVERSE], settings))
    with ExitStack() as stack:  # Neither gets its name before both are written.
        for name, model in models.items():
            stack.enter_context(storage.publish(os.path.join(folder, name))).write(model)
    return errors


def export_bases(settings: StftSettings, path: str) -> None:
    """Write the kernels, with the stride and padding that they are for."""
    require_invertible(settings)
    kernels = bases(settings)._asdict()
    with storage.publish(path) as file:
        np.savez(file, hop=settings.hop, padding=settings.padding, **kernels)
