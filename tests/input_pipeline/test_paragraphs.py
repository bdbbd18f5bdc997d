import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pragmax.input_pipeline.text.paragraphs import paragraphs, parts

ARTICLE = [
    "A winter of giving",
    "Dr. Li runs the shelter on Mill Road, where forty people sleep each night. She says that "
    "the council has not answered one of her letters since the spring of last year.",
    '"These poor souls have nobody but us," said a volunteer, who has come every Friday for '
    "six years and who did not want to be named in the paper.",
]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n", "\r\n \r\n\r\n", "\u2029", "\n\t"])
@pytest.mark.parametrize("width", [1000, 60, 72])
def test_an_article_has_the_same_paragraphs_however_it_was_saved(between, width):
    saved = between.join(textwrap.fill(paragraph, width) for paragraph in ARTICLE)
    assert paragraphs(f"\n{saved}\n") == ARTICLE


def test_full_lines_join_within_a_paragraph_and_an_indent_begins_one():
    lines = [
        "    They came to the hall on a cold night and they",
        "waited there until the doors were opened at last.",
    ]
    assert paragraphs("\n".join(lines * 2)) == [" ".join(lines).strip()] * 2
    spaced = [*lines, "", "They had all been waiting since the early morning.", "We saw them."]
    assert paragraphs("\n".join(spaced))[1:] == [" ".join(spaced[3:])]


def test_a_list_of_posts_without_full_stops_is_not_joined():
    posts = [f"post number {n} is about as long as all of the others" for n in range(5)]
    assert paragraphs("\n".join(posts)) == posts


def test_a_long_paragraph_is_cut_between_sentences_and_not_after_a_title():
    text = 'We met. They all came to thank Dr. Li for it. "Why?" Nobody knew the U.S. rules.'
    assert parts(text, lambda part: len(part) < 48) == [
        "We met. They all came to thank Dr. Li for it.",
        '"Why?" Nobody knew the U.S. rules.',
    ]


@given(st.text("ab .!\n。語A", max_size=300), st.integers(1, 40))
def test_every_part_fits_and_no_character_is_lost(text, room):
    found = [part for it in paragraphs(text) for part in parts(it, lambda it: len(it) <= room)]
    assert all(0 < len(part) <= room for part in found)
    assert "".join("".join(found).split()) == "".join(text.split())
