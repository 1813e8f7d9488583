import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from skimage.color import rgb2lab

from roadgraph.viz import styles

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
DICHROMATS = {
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}


def labels(values):
    found, codes = styles.by_value(pd.Series(values))
    return [found[code].label for code in codes]


@pytest.mark.parametrize("vision", DICHROMATS)
@pytest.mark.parametrize("palette", [styles.GRADE_STYLES, styles.ERROR_STYLES])
def test_grades_and_errors_stay_apart_for_colour_blind_readers(vision, palette):
    colours = np.array([to_rgb(style.colour) for style in palette.values()] + [to_rgb(styles.PAPER)])
    seen = rgb2lab((colours**2.2 @ np.transpose(DICHROMATS[vision])).clip(0, 1) ** (1 / 2.2))
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(seen, 2)) > 20


def test_numbers_fall_in_the_range_that_names_them():
    found = labels([*range(1, 62), np.inf, np.nan])
    assert [found[k] for k in (0, 9, 10, 60, 61, 62)] == [
        "Under 11", "Under 11", "11 to 21", "51 and over", "Infinite", "No value"
    ]  # fmt: skip


def test_few_numbers_close_numbers_and_a_dominant_number():
    assert labels([1, 2, 2.5]) == ["1", "2", "2.5"]
    assert len(set(labels(1000 + np.arange(60) / 100))) == 6
    assert len(set(labels([0] * 500 + [*range(1, 50)]))) == 6
    assert labels([np.nan]) == ["No value"]


def test_text_lists_and_flags():
    assert labels([["a"], ["a"], None]) == ["['a']", "['a']", "No value"]
    assert labels([True, False]) == ["True", "False"]
    assert labels([*"zzabcdefg"]) == [*"zzabcdef", "Other"]
