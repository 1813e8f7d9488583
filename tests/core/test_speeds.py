import numpy as np
import pytest

import roadgraph as rg
from tests.specimens import lines


def speed(profile="drive", **columns):
    graph = rg.from_lines(lines([(0, 0), (99, 0)], **{name: [value] for name, value in columns.items()}))
    return rg.edge_speeds(graph, profile).iloc[0]


@pytest.mark.parametrize(
    ("columns", "kph"),
    [
        ({}, 30),
        ({"road_grade": "medium"}, 50),
        ({"highway": ["trunk", "primary"]}, 90),
        ({"road_grade": "high", "maxspeed": "70"}, 70),
        ({"road_grade": "high", "maxspeed": "70", "speed_kph": 41.5}, 41.5),
        ({"road_grade": "high", "speed_kph": 0}, 90),
        ({"road_grade": "high", "maxspeed": "none"}, 90),
        ({"maxspeed": "25 mph"}, 40.2336),
        ({"maxspeed": "50;70"}, 60),
        ({"maxspeed": ["40", "60"]}, 50),
        ({"maxspeed": "DE:zone20"}, 20),
        ({"maxspeed": np.nan}, 30),
        ({"highway": "footway", "maxspeed": "20"}, 0),
        ({"highway": "residential", "access": "no"}, 0),
        ({"highway": "residential", "access": "no", "motor_vehicle": "yes"}, 30),
    ],
)
def test_driving_speeds(columns, kph):
    assert speed(**columns) == pytest.approx(kph)


def test_other_profiles_ignore_the_speed_of_cars_and_keep_off_motorways():
    assert [speed(name, highway="primary", speed_kph=80) for name in ("cycle", "walk")] == [15, 5]
    assert speed("walk", highway="motorway") == 0
    assert speed("cycle", highway="motorway", bicycle="yes") == 15


def test_profiles_can_be_edited():
    rainy = rg.PROFILES["drive"].replace(grade_kph={"low": 0, "medium": 20})
    assert [speed(rainy, road_grade=grade) for grade in ("high", "medium", "low")] == [90, 20, 0]
    assert speed(rainy, road_grade="low", maxspeed="50") == 0
    with pytest.raises(rg.InputError, match="not 'top'"):
        rainy.replace(grade_kph={"top": 1})


def test_a_contraflow_opens_a_one_way_street_to_bicycles():
    graph = rg.from_lines(lines([(0, 0), (150, 0)], oneway=[True], **{"oneway:bicycle": ["no"]}))
    seconds = [rg.route(graph, (150, 0), (0, 0), profile=name).seconds for name in rg.PROFILES]
    assert seconds == [np.inf, 36, 108]
