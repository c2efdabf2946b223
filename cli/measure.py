from typing import Any

from . import options, storing


@options.command("measure", "Measure levels, bandwidth, noise and silence.")
@options.storing
@options.reading
@options.cluster
def command(out: str | None, layer: str | None, **given: Any) -> None:
    """Measure each sample's levels, bandwidth, noise and silence.

    Prints its row with `peak`, `loudness`, `clipped`, `dc_offset`, `bandwidth`, `snr`,
    `leading_silence` and `trailing_silence` in the metadata.

    \b
    Example:
      shardtool measure shards/ --layer measured/
      shardtool measure shards/ | shardtool pack - --where 'snr>20' -o clean/
    """
    from shardtool.adding import measure

    storing.run(measure, "measuring", out, layer, given)
