import numpy as np
import pandas as pd
import pytest

from benchmarks import networks


@pytest.fixture
def reference(shared):
    return networks.load


@pytest.fixture(scope="session")
def risks():
    """age -> smokes -> disease <- gene, disease -> cough, and an unrelated coin."""
    rng = np.random.default_rng(0)
    age, gene = rng.choice(["young", "middle", "old"], 6000), rng.random(6000) < 0.3
    smokes = rng.random(6000) < np.where(age == "old", 0.7, 0.2)
    disease = rng.random(6000) < 0.05 + 0.4 * smokes + 0.4 * gene
    cough = rng.random(6000) < np.where(disease, 0.8, 0.1)
    columns = {"age": age, "gene": gene, "smokes": smokes, "disease": disease, "cough": cough}
    return pd.DataFrame(columns | {"coin": rng.integers(2, size=6000)})
