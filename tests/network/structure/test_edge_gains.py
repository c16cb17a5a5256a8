import tracemalloc
from functools import partial

import numpy as np

from pgm_dask.learning.blocks import Block
from pgm_dask.network.counts.contingency import measure_block
from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.structure.edge_gains import edge_gains


def test_gains_take_room_in_proportion_to_the_trials():
    variables, others, rows = 500, 20, 64
    sizes, codes = np.full(variables, 2), np.random.default_rng(0).integers(2, size=(variables, rows), dtype=np.uint8)
    knowledge = Knowledge.none(variables)
    trials = [(child, (), range(others)) for child in range(variables)]
    run = partial(edge_gains, trials, sizes, knowledge, partial(measure_block, Block(0, codes), sizes), rows)
    run()  # compiles
    tracemalloc.start()
    gains = run()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(gains) == variables
    assert held < 200 * variables * others
