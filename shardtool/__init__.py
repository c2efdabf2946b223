"""Pack, inspect and verify WebDataset shards of speech.

Names load on first use, so that `import shardtool` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .dataset import Dataset as Dataset
    from .decode import Continue as Continue
    from .decode import Decoder as Decoder
    from .decode import register as register
    from .dsp.cmvn import Cmvn as Cmvn
    from .dsp.fbank import fbank as fbank
    from .dsp.stft import istft as istft
    from .dsp.stft import stft as stft
    from .errors import DataError as DataError
    from .errors import ShardtoolError as ShardtoolError
    from .errors import UsageError as UsageError
    from .field import Field as Field
    from .loose.unpack import unpack as unpack
    from .packing.pack import pack as pack
    from .packing.summary import PackSummary as PackSummary
    from .sample import Sample as Sample
    from .survey.leaks import leaks as leaks
    from .survey.report import report as report
    from .survey.stats import stats as stats
    from .training.loader import Loader as Loader
    from .verify.verification import Verification as Verification
    from .workers.cluster import connect as connect

    open = Dataset

_HOMES = {
    "connect": "workers.cluster",
    "Continue": "decode",
    "DataError": "errors",
    "Dataset": "dataset",
    "Decoder": "decode",
    "Field": "field",
    "leaks": "survey.leaks",
    "report": "survey.report",
    "stats": "survey.stats",
    "Loader": "training.loader",
    "Cmvn": "dsp.cmvn",
    "fbank": "dsp.fbank",
    "istft": "dsp.stft",
    "stft": "dsp.stft",
    "PackSummary": "packing.summary",
    "Sample": "sample",
    "ShardtoolError": "errors",
    "UsageError": "errors",
    "Verification": "verify.verification",
    "open": "dataset",
    "pack": "packing.pack",
    "register": "decode",
    "unpack": "loose.unpack",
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
