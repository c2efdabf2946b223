"""Pack, inspect and verify WebDataset shards of speech.

Names load on first use, so that `import shardtool` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .adding import annotate as annotate
    from .adding import measure as measure
    from .base.errors import DataError as DataError
    from .base.errors import ShardtoolError as ShardtoolError
    from .base.errors import UsageError as UsageError
    from .core.field import Field as Field
    from .core.sample import Sample as Sample
    from .dataset import Dataset as Dataset
    from .decode import Continue as Continue
    from .decode import Decoder as Decoder
    from .decode import register as register
    from .dsp.cmvn import Cmvn as Cmvn
    from .dsp.fbank import fbank as fbank
    from .dsp.mel import mel as mel
    from .dsp.stft import istft as istft
    from .dsp.stft import stft as stft
    from .engine.cluster import connect as connect
    from .segmenting import segment as segment
    from .sinks.loose.unpack import unpack as unpack
    from .sinks.tars.pack import pack as pack
    from .sinks.tars.summary import PackSummary as PackSummary
    from .survey.leaks import leaks as leaks
    from .survey.report import report as report
    from .survey.stats import stats as stats
    from .training.loader import Loader as Loader
    from .verify.verification import Verification as Verification

    open = Dataset

_HOMES = {
    "annotate": "adding",
    "measure": "adding",
    "segment": "segmenting",
    "connect": "engine.cluster",
    "Continue": "decode",
    "DataError": "base.errors",
    "Dataset": "dataset",
    "Decoder": "decode",
    "Field": "core.field",
    "leaks": "survey.leaks",
    "report": "survey.report",
    "stats": "survey.stats",
    "Loader": "training.loader",
    "Cmvn": "dsp.cmvn",
    "fbank": "dsp.fbank",
    "mel": "dsp.mel",
    "istft": "dsp.stft",
    "stft": "dsp.stft",
    "PackSummary": "sinks.tars.summary",
    "Sample": "core.sample",
    "ShardtoolError": "base.errors",
    "UsageError": "base.errors",
    "Verification": "verify.verification",
    "open": "dataset",
    "pack": "sinks.tars.pack",
    "register": "decode",
    "unpack": "sinks.loose.unpack",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(f".{_HOMES[name]}", __name__)
        globals()[name] = getattr(home, "Dataset" if name == "open" else name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
