"""Measures and a user's own results, as a stream of samples or stored in a layer."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, overload

from .base.errors import UsageError, whole_number
from .core.sample import Sample
from .dataset import Dataset, Source, Sources, opened
from .engine.chunk import Stage

if TYPE_CHECKING:
    from .sinks.tars.summary import PackSummary

_LARGEST_BATCH = 65_536


@overload
def measure(source: Sources | Dataset, layer: None = None, **options: Any) -> Iterator[Sample]: ...
@overload
def measure(source: Sources | Dataset, layer: Source, **options: Any) -> "PackSummary": ...
def measure(source: Sources | Dataset, layer: Source | None = None, **options: Any) -> Any:
    """The samples with their measures as metadata, or with `layer` a summary of what is stored.

    `options` are `overwrite` and those of `Dataset`.
    """
    from .stages.measure import Measure

    return added(source, layer, [Measure()], {}, "measure", "", options)


def annotate(
    source: Sources | Dataset,
    function: str | Callable[..., Any],
    layer: Source | None = None,
    *,
    batch_size: int | None = None,
    **options: Any,
) -> Any:
    """As `measure`, with what a function, a class or `FILE.py:NAME` returns for each sample."""
    from .stages.annotate import Annotate, Windows
    from .stages.function import Function

    own = Function.of(function)
    described: dict[str, Any] = {"function": function if isinstance(function, str) else own.name}
    if batch_size is not None:
        described["batch_size"] = whole_number("the batch size", batch_size, 1, _LARGEST_BATCH)
    stages = [Windows(batch_size or 1), Annotate(own, batch_size)]
    return added(source, layer, stages, described, "annotate", own.identity, options)


def added(
    source: Sources | Dataset,
    layer: Source | None,
    stages: list[Stage],
    described: dict[str, Any],
    command: str,
    identity: str,
    options: dict[str, Any],
) -> Any:
    overwrite = options.pop("overwrite", False)
    dataset = opened(source, options)
    if layer is None:
        if overwrite:
            raise UsageError("--overwrite is for a --layer")
        return dataset.run(stages)
    from .sinks.layer.write import Work, write_layer

    work = Work(command=command, options=described, identity=identity, stages=stages)
    return write_layer(dataset, layer, work, overwrite)
