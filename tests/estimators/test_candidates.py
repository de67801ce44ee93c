import numpy as np
import pytest

from bayes_transfer.estimators.candidates import candidate_classes

CLASSES = np.array(list("abcde"))


@pytest.mark.parametrize(
    ("candidates", "counts", "target", "expected"),
    [
        ("auto", [[9, 9, 9, 0, 0], [0, 0, 0, 1, 1]], 1, ["abc", "de", "abcde"]),
        ("auto", [[9, 9, 0, 0, 0], [0, 0, 1, 0, 0]], 1, ["ab", "cde", "de"]),
        ("auto", [[9, 9, 9, 9, 0], [0, 0, 0, 0, 1]], 1, ["abcd", "abcde", "abcde"]),
        ("auto", [[9, 9, 9, 9, 9], [1, 1, 0, 0, 0]], 1, ["abcde"] * 3),
        ("auto", [[9, 9, 9, 1, 1]], 0, ["abcde"] * 2),
        ("auto", [[9, 9, 9, 0, 0]], 0, ["de"] * 2),
        ("all", [[9, 9, 9, 0, 0]], 0, ["abcde"] * 2),
        (["e", "a"], [[9, 9, 9, 0, 0]], 0, ["ae"] * 2),
    ],
)
def test_who_competes_in_each_domain_and_in_a_new_one(candidates, counts, target, expected):
    mask = candidate_classes(candidates, CLASSES, np.array(counts), target)
    assert ["".join(CLASSES[row]) for row in mask] == expected


@pytest.mark.parametrize(
    ("candidates", "message"), [("new", "'auto', 'all'"), (["a", "z"], "'z'"), (["a"], "two")]
)
def test_impossible_candidates_are_refused(candidates, message):
    with pytest.raises(ValueError, match=message):
        candidate_classes(candidates, CLASSES, np.ones((1, 5)), 0)
