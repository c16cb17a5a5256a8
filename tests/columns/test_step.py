import numpy as np
import pytest

from pgm_dask.columns.step import FLOAT32_NOISE, FLOAT64_NOISE, find_step

RNG = np.random.default_rng(0)
WHOLE = RNG.integers(-400, 3000, 2000)


def width_of(sample):
    noise = FLOAT32_NOISE if sample.dtype == np.float32 else FLOAT64_NOISE
    step = find_step(*np.unique(sample.astype(float), return_counts=True), noise)
    return step and step.width


@pytest.mark.parametrize(
    ("sample", "width"),
    [
        (WHOLE / 100, 0.01),
        (WHOLE * 0.1, 0.1),
        ((WHOLE / 10).astype(np.float32), 0.1),
        (WHOLE * 5.0 + 2, 5),
        (WHOLE / 60, 1 / 60),
        (WHOLE / 0.45359237, 1 / 0.45359237),
        (np.append(WHOLE / 4, RNG.normal(size=30)), 0.25),
        (np.append(WHOLE * 5.0, [-1] * 900), 5),
    ],
)
def test_the_step_is_found(sample, width):
    assert width_of(sample) == pytest.approx(width)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e4, 1e15])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("zeros", [0, 50_000])
def test_reals_have_none(scale, dtype, zeros):
    assert width_of(np.append(np.random.default_rng(1).normal(3, 1, 300) * scale, [0] * zeros).astype(dtype)) is None
