import pytest

from streamrbf.inputs import sparse, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Win £5, WIN now!", "win £ 5 now !"),
        ("Straße STRASSE ｓｔｒａｓｓｅ", "strasse"),
        ("cafe\u0301 café", "café"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("مرحبا، بالعالم", "مرحبا بالعالم"),
        ("免费奖品。ok", "ok 免 费 奖 品 免费 费奖 奖品"),
        ("ฟรี", "ฟ ร ี ฟร รี"),
        ("good👍\tbad\ud800", "good 👍 bad"),
        (" ... ", ""),
    ],
)
def test_text_is_split_in_any_script(text, expected):
    assert words.split(text) == expected.split()


def test_hashes_are_fixed():
    assert sparse.hash_of("123456789") == 0xCBF43926  # the check value of CRC-32
    assert sparse.bag_of_words(["123456789"]) == sparse.bag_of_dict({"123456789": 1, "zero": 0})
