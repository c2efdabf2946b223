"""Encodings."""

import io

import pytest

from shardtool import Decoder, UsageError
from shardtool.base.text import read_lines


@pytest.mark.parametrize(
    ("name", "text"),
    [("cp932", "①髙"), ("cp936", "你好"), ("cp949", "똠방"), ("cp950", "臺灣"), ("cp850", "é")],
)
def test_encodings_have_pythons_names(name, text):
    assert Decoder(encoding=name).decode_field("txt", text.encode(name)) == text


@pytest.mark.parametrize(
    ("name", "saved_as", "text"),
    [
        ("latin1", "cp1252", "it\u2019s 5 €"),
        ("ascii", "cp1252", "café"),
        ("shift_jis", "cp932", "①\uff5e"),
        ("gb2312", "gbk", "朱镕基"),
        ("euc-kr", "cp949", "똠방"),
        ("utf-16", "utf-16-le", "café"),
        ("gbk", "utf-8-sig", "café"),
        ("gbk", "utf-16", "café"),
        ("gbk", "utf-32", "café"),
    ],
)
def test_a_name_reads_what_is_really_saved_under_it(name, saved_as, text):
    data = text.encode(saved_as)
    assert Decoder(encoding=name).decode_field("txt", data) == text
    file = io.BytesIO(data)
    assert list(read_lines(lambda size: file.read(1), "a.txt", name)) == [(1, text)]


@pytest.mark.parametrize("name", ["base64", "rot13", "unicode_escape", "undefined", "", "a\0"])
def test_codecs_that_are_not_for_text_are_refused(name):
    with pytest.raises(UsageError, match="unknown encoding"):
        Decoder(encoding=name)


def test_blank_lines_can_be_kept():
    lines = read_lines(io.BytesIO(b"a\r\n\r\n \rb\n ").read, "a.txt", keep_blank=True)
    assert list(lines) == [(1, "a"), (2, ""), (3, " "), (4, "b"), (5, " ")]
