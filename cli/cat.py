import sys
from typing import Any

import click

from . import options, output


@options.command("cat")
@click.argument("source", type=options.PATH)
@click.argument("name", metavar="KEY[.FIELD]")
@options.locating
@options.skip_bad
def command(source: str, name: str, **given: Any) -> None:
    """Print one field's bytes; the audio by default.

    \b
    Example:
      shardtool cat shards/ spk1/utt7 | play -
      shardtool cat shards/ spk1/utt7.txt
    """
    from shardtool.base.errors import DataError
    from shardtool.base.text import decode_text
    from shardtool.sets.scan import split_name

    key, field = split_name(name)
    dataset = options.open_dataset((source,), **given).with_settings(needs_time_axis=False)
    chunks = dataset.find(key, dataset.new_report()).pieces(field or None)
    if sys.stdout.isatty():
        try:
            lines = decode_text(b"".join(chunks)).splitlines()
        except DataError:
            lines = []
            output.refuse_terminal("binary data")
        output.write_lines((line.encode() for line in lines), sys.stdout.buffer)
    else:
        for chunk in chunks:
            output.write_all(sys.stdout.buffer, chunk)
    output.list_skipped(dataset.problems)
