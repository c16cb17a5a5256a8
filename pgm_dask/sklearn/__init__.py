"""scikit-learn estimators. They need the `sklearn` extra, and take text, categories and nulls as they are.

Their parameters are those of `learn_jpt` and `learn_bn`, with `random_state` for `seed`. A fitted estimator keeps its
model in `model_`, which answers every other question.
"""

from pgm_dask.sklearn.networks import BayesianNetworkClassifier
from pgm_dask.sklearn.trees import JPTClassifier, JPTDensity, JPTRegressor

__all__ = ["BayesianNetworkClassifier", "JPTClassifier", "JPTDensity", "JPTRegressor"]


for _estimator in (BayesianNetworkClassifier, JPTClassifier, JPTDensity, JPTRegressor):
    _estimator.__module__ = __name__  # a pickle names its class by this, so it outlives moves in the code
