import joblib
import pytest
from sklearn.model_selection import cross_val_score

from pgm_dask.sklearn import JPTClassifier


@pytest.mark.timeout(120)
def test_learners_inside_tasks_leave_threads_for_their_own_tasks(client, penguins):
    """Two folds take both of the cluster's threads."""
    rows = penguins.dropna()
    task = JPTClassifier(max_leaves=3), rows[["bill_length_mm", "flipper_length_mm"]], rows["species"]
    with joblib.parallel_config(backend="dask", client=client):
        scores = cross_val_score(*task, cv=2, n_jobs=-1)
    assert scores.tolist() == cross_val_score(*task, cv=2).tolist()
