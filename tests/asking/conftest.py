from functools import partial

import pytest

import pgm_dask as pgm

LEARNERS = {
    "tables": pgm.learn_bn,
    "tree cpds": partial(pgm.learn_bn, cpd="tree"),
    "jpt": pgm.learn_jpt,
    "jpt mixture": partial(pgm.learn_jpt, ensemble=2),
    "network mixture": partial(pgm.learn_bn, ensemble=2),
}


@pytest.fixture(scope="session", params=LEARNERS)
def learn(request):
    return LEARNERS[request.param]


@pytest.fixture(scope="session")
def model(learn, mixed):
    return learn(mixed, missing_as_state=["dose"])
