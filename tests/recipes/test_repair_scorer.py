import pandas as pd

import roadgraph as rg
from roadgraph.io.formats import SAMPLE_FILE
from roadgraph.models.forest import shipped_forest
from roadgraph.recipes.repair_scenes import Scene, make_scenes
from roadgraph.recipes.repair_scorer import LINK_TRENDS, examples, fit
from tests.specimens import lines


def test_only_a_link_along_a_true_road_is_labelled_true():
    broken = rg.RoadGraph.from_lines(lines([(0, 0), (200, 0)], [(208, 0), (400, 0)]))
    whole = rg.RoadGraph.from_lines(lines([(0, 0), (400, 0)]))
    assert examples([Scene("cut", broken, None, whole)], None)[0].label.tolist() == [1, 1]
    assert examples([Scene("cut", broken, None, broken)], None)[0].label.tolist() == [0, 0]


def test_the_recipe_learns_from_the_features_that_the_shipped_models_read():
    links, fragments = examples(make_scenes(SAMPLE_FILE, 3, seed=0), None)
    model = fit(links, trees=15, leaves=8, trends=LINK_TRENDS)
    assert model.features == shipped_forest("repair_links").features
    assert tuple(fragments.columns[:-1]) == shipped_forest("repair_fragments").features
    false, true = pd.Series(model.predict(links)[:, 1]).groupby(links.label).mean()
    assert true > 1.5 * false
