import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.grading import Prompts, Scale
from tests.specimens import village


def test_own_scales_and_templates_fill_in_and_unknown_words_drop_out():
    scales = {
        "size": Scale("length_m", (90,), ("stubby", "lengthy")),
        "width": Scale("width_m", (), ("any",)),
    }
    prompts = Prompts(("a {size} {width} {road}",), question="{size}? {scores}", scales=scales)
    table = rg.describe(village())
    assert prompts.captions(table).loc[[10, 13], (0, "medium")].tolist() == [
        "a lengthy main road",
        "a stubby main road",
    ]
    scores = pd.DataFrame({"p_high": 0.1, "p_medium": 0.2, "p_low": 0.7}, [10])
    assert prompts.questions(table, scores)[[10, 13]].tolist() == [
        "lengthy? An image classifier says 10% high, 20% medium and 70% low.",
        "stubby?",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": ("a {colour} {road}",)}, "names {colour}"),
        ({"templates": ("a {road.title}",)}, "names {road.title}"),
        ({"templates": ("a {road",)}, "Cannot read"),
        ({"templates": ("a {width} street",)}, "lacks {road}"),
        ({"templates": "a {road}"}, "a list"),
        ({"roads": {"high": "highway"}}, "exactly the keys"),
        ({"scales": {"width": Scale("width_m", (9, 3), ("a", "b", "c"))}}, "rising limits"),
    ],
)
def test_bad_prompts_are_named(options, message):
    with pytest.raises(rg.InputError, match=message):
        Prompts(**options)
