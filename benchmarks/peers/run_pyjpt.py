"""pyjpt: learning, questions and held-out densities."""

import json
from typing import Any

import numpy as np
import pandas as pd
from jpt.learning.preprocessing import preprocess_data
from jpt.trees import JPT
from jpt.variables import infer_from_dataframe
from protocol import ask_each, ready, serve, timed

SCORED_ROWS = 2_000


def learn(path: str, min_leaf: str) -> dict[str, Any]:
    rows = _read(path)
    ready()
    seconds, tree = timed(_fit, rows, rows, min_leaf)
    return {"seconds": seconds, "leaves": len(tree.leaves)}


def questions(path: str, min_leaf: str, asked: str) -> dict[str, Any]:
    """Seconds for one `infer`, one `mpe` and one row's `likelihood`. A list in a question is a range."""
    rows, pairs = _read(path), json.loads(asked)
    tree = _fit(rows, rows, min_leaf)
    ready()
    return {
        "leaves": len(tree.leaves),
        "probability": ask_each(lambda pair: tree.infer(*pair), pairs)["seconds"],
        "most_probable": ask_each(lambda pair: tree.mpe(pair[1]), pairs)["seconds"],
        "log_likelihood": timed(tree.likelihood, rows.sample(SCORED_ROWS, random_state=0))[0] / SCORED_ROWS,
    }


def density(train_path: str, test_path: str, min_leaf: str) -> dict[str, Any]:
    """Each test row's density. `JPT.likelihood` leaves out the leaf's weight, so rows are routed here."""
    train, test = _read(train_path), _read(test_path)
    ready()
    tree = _fit(train, pd.concat([train, test]), min_leaf)
    coded = preprocess_data(tree, test)
    total = np.zeros(len(test))
    for leaf in tree.leaves.values():
        inside = np.ones(len(test), bool)
        for variable, allowed in leaf.path.items():
            values = coded[variable.name]
            inside &= values.between(allowed.lower, allowed.upper) if variable.numeric else values.isin(allowed)
        total[inside] += leaf.prior * leaf.likelihood(coded[inside])[:, 0]
    return {"density": total.tolist()}


def _read(path: str) -> pd.DataFrame:
    rows = pd.read_parquet(path)
    return rows.astype({name: float if pd.api.types.is_numeric_dtype(rows[name]) else object for name in rows})


def _fit(rows: pd.DataFrame, domains: pd.DataFrame, min_leaf: str) -> Any:
    variables = infer_from_dataframe(domains, scale_numeric_types=False)
    return JPT(variables, min_samples_leaf=float(min_leaf)).learn(rows)


serve(learn, questions, density)
