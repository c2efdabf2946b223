from typing import Any

import click

from . import options, output


@options.command("vocab", short_help="Write a symbol table for the transcripts.")
@options.out()
@options.flag("--words", help="Split at white space, for words or phones, not into characters.")
@options.number("--min-count", default=1, help="Leave rarer symbols to <unk>.")
@click.option(
    "--for",
    "toolkit",
    type=click.Choice(["wenet", "paddle"]),
    help="The toolkit that will read it.  [default: shardtool's Tokenize]",
)
@options.all_splits
@options.reading
def command(
    out: str | None, words: bool, min_count: int, toolkit: str | None, **given: Any
) -> None:
    """Write a symbol table for the transcripts: a symbol and its id on each line.

    <blank> is 0, <unk> is 1 and <sos/eos> is last. A space is <space>; a tag such as [noise] is
    one symbol. WeNet and PaddleSpeech have other rules, so name them with --for.

    \b
    Example:
      shardtool vocab shards/ --where split=train -o units.txt
      shardtool vocab shards/ --where split=train --for wenet -o units.txt
      shardtool vocab shards/ --all-splits --words --min-count 5 -o words.txt
    """
    from shardtool.training.vocab import Vocabulary

    dataset = options.open_dataset(**given)
    with output.reading(dataset, "counting"):
        vocabulary = Vocabulary.of(dataset, words=words, min_count=min_count, toolkit=toolkit)
    with output.destination(out) as file:
        output.write_lines(vocabulary.lines(), file)
    output.summarise(f"{len(vocabulary):,} symbols")
