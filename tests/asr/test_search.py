import itertools
import math
from collections import Counter

import numpy as np
import pytest

from shardtool.asr.acoustic import beam_search, best_sentences, recognise
from tests.asr.standin import RATE, Levels, speak


def exhaustive(frames, blank):
    totals = Counter()
    for path in itertools.product(range(frames.shape[1]), repeat=len(frames)):
        labelling = tuple(token for token, _ in itertools.groupby(path) if token != blank)
        totals[labelling] += math.prod(frames[time, token] for time, token in enumerate(path))
    return totals


@pytest.mark.parametrize("seed", range(40))
def test_a_wide_beam_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    tokens = int(rng.integers(2, 5))
    frames, blank = rng.dirichlet([0.7] * tokens, rng.integers(0, 7)), int(rng.integers(tokens))
    expected = exhaustive(frames, blank)
    found = beam_search(frames, blank, width=5000, floor=0)
    assert [tuple(one.tokens) for one in found] == [key for key, _ in expected.most_common()]
    assert [math.exp(one.log_probability) for one in found] == pytest.approx(
        [total for _, total in expected.most_common()]
    )
    for one in beam_search(frames, blank):  # A narrow beam may miss paths, but counts none twice.
        assert math.exp(one.log_probability) <= expected[tuple(one.tokens)] + 1e-12


def test_paths_add_up_to_beat_the_single_best_path():
    best, second = beam_search(np.array([[0.6, 0.4], [0.6, 0.4]]), 0)
    assert (best.tokens, second.tokens) == ([1], [])
    assert math.exp(best.log_probability) == pytest.approx(0.64)


def test_a_long_uncertain_input_does_not_underflow():
    (best, *_) = beam_search(np.tile(np.eye(3)[[1, 2]] * 0.001, (500, 1)), 0)
    assert best.tokens == [1, 2] * 500
    assert best.log_probability == pytest.approx(1000 * math.log(0.001))


def test_word_pieces_make_words_and_spellings_of_one_sentence_count_once():
    frames = np.eye(5)[[0, 1, 0, 2, 3, 0]]
    frames[5] = [0.6, 0, 0, 0, 0.4]
    (only,) = best_sentences(frames, ["", " he", "llo", " you", " "], 0, 5, 40, start=10)
    assert only.sentence == "hello you"
    assert [(w.word, w.start, w.end) for w in only.word_pieces] == [
        ("hello", 440, 560),
        ("you", 560, 600),
    ]


@pytest.mark.parametrize("count", [29, 30, 31, 54, 55, 100])
def test_a_long_clip_is_heard_in_bounded_windows_and_each_frame_once(count):
    model, text = Levels(), "book keep " * count
    (found,) = recognise(model, speak(text) / np.float32(32768), 1)
    assert found.sentence == text.strip()
    assert [word.start for word in found.word_pieces] == list(range(0, 1000 * count, 500))
    assert max(model.lengths) <= 30 * RATE
