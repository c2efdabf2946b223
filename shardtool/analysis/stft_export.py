"""Writing the convolutional STFT to files, once it has proved itself."""

import os

import numpy as np

from .. import storage
from ..dsp.export import build_graphs, self_test
from ..dsp.graphs import FORWARD, INVERSE, Graphs
from ..dsp.judge import require_invertible
from ..dsp.settings import StftSettings
from ..dsp.transform import bases

BASES = "bases.npz"


def export_graphs(settings: StftSettings, folder: str) -> dict[tuple[int, int], float]:
    """Write both graphs, and return their largest error at each (batch, length) tried."""
    models = build_graphs(settings)
    errors = self_test(Graphs(models[FORWARD], models[INVERSE], settings))
    with (
        storage.publish(os.path.join(folder, FORWARD)) as forward,
        storage.publish(os.path.join(folder, INVERSE)) as inverse,
    ):
        forward.write(models[FORWARD])
        inverse.write(models[INVERSE])
    return errors


def export_bases(settings: StftSettings, path: str) -> None:
    """Write the kernels, with the stride and padding that they are for."""
    require_invertible(settings)
    kernels = bases(settings)._asdict()
    with storage.publish(path) as file:
        np.savez(file, hop=settings.hop, padding=settings.padding, **kernels)
