from itertools import combinations

import numpy as np
import pytest

from pgm_dask.drawing.layout import lay_out
from pgm_dask.drawing.picture import Box, Link

BOXES = [Box(key, ("name" * (1 + key % 4),), "") for key in range(20)]


@pytest.mark.parametrize("sideways", [False, True])
def test_boxes_stand_apart_in_layers_and_arrows_reach_them(sideways):
    rng = np.random.default_rng(0)
    links = [Link(a, b, rng.random()) for a, b in combinations(range(19), 2) if rng.random() < 0.15]
    picture = lay_out(BOXES, links, "", sideways=sideways)
    for (a, here), (b, there) in combinations(picture.boxes, 2):
        assert (abs(here - there) >= (a.size + b.size) / 2).any()
    for box, centre in picture.boxes:
        assert (centre - box.size / 2 > 0).all() and (centre + box.size / 2 < [picture.width, picture.height]).all()
    assert len(picture.links) == len(links)
    for link, route in picture.links:
        (_, tail), (box, head) = picture.boxes[link.tail], picture.boxes[link.head]
        assert (head - tail)[0 if sideways else 1] > 0
        assert (abs(route.arrows[0][0] - head) < box.size / 2 + 3).all()


def test_cycles_and_two_way_links_are_drawn():
    picture = lay_out(BOXES[:3], [Link(0, 1, 0.1), Link(1, 2, 0.2), Link(2, 0, 0.3, direction="both")], "")
    assert [len(route.arrows) for _, route in picture.links] == [1, 1, 2]


def test_a_long_chain_and_a_wide_fan_need_no_deep_recursion():
    boxes = [Box(key, ("v",), "") for key in range(1200)]
    chain = lay_out(boxes, [Link(key, key + 1, 1) for key in range(1199)], "")
    fan = lay_out(boxes, [Link(0, key, 1) for key in range(1, 1200)], "")
    assert len({y for _, (_, y) in chain.boxes}) == 1200 and len({x for _, (x, _) in fan.boxes[1:]}) == 1199
