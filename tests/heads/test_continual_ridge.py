"""`ContinualRidge` against the learners' definitions, and as scikit-learn uses an estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from plain_heads import clusters, plain_scores
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from boundcalc import ContinualRidge, InputError


def trained(learner, features, labels):
    for x, y in zip(features, labels, strict=True):
        learner.partial_fit(x, y)
    return learner


@pytest.mark.parametrize(("rows", "columns"), [(60, 9), (14, 70), (14, 20)])
@pytest.mark.parametrize(
    ("method", "rank"),
    [
        ("topk", 0),
        ("topk", 3),
        ("topk", 25),
        ("diagonal", None),
        ("projection", 4),
        ("replay", 2),
        ("replay", 13),
    ],
)
def test_each_method_is_its_definition(method, rank, rows, columns):
    features, labels = clusters(0, tasks=4, rows=rows, columns=columns)
    features[2], labels[2] = features[2][:-1], labels[2][:-1]
    learner = trained(ContinualRidge(rank, 0.3, method=method), features, labels)
    expected = plain_scores(features, [np.eye(8)[y] for y in labels], method, rank, 0.3)(features[0])
    assert learner.decision_function(features[0]) == pytest.approx(expected, abs=1e-9)
    assert features[0] @ learner.coef_.T + learner.intercept_ == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("rank", [None, 13, 1000])
def test_a_full_memory_is_ridge_regression_on_all_the_rows(rank):
    features, _ = clusters(1, tasks=3)
    features[1] = features[1][:50]
    labels = [np.sin(x[:, 0]) + x[:, 1] for x in features]
    centred = np.vstack(features) - features[0].mean(axis=0)
    inputs = np.column_stack([centred, np.full(len(centred), np.sqrt(features[0].var(axis=0).sum()))])
    joint = Ridge(alpha=120 * 0.5, fit_intercept=False).fit(inputs, np.concatenate(labels))
    learner = trained(ContinualRidge(rank, 0.5), features, labels)
    assert learner.predict(np.vstack(features)) == pytest.approx(joint.predict(inputs))
    assert learner.score(features[0], labels[0]) == pytest.approx(joint.score(inputs[:120], labels[0]))


@pytest.mark.parametrize("columns", [8, 60])
def test_the_ridge_has_the_least_error_when_each_row_is_really_left_out(columns):
    (x,), (y,) = clusters(2, tasks=1, rows=30, columns=columns, classes=3, noise=2)
    inputs, targets = (
        np.column_stack([x - x.mean(axis=0), np.full(30, np.sqrt(x.var(axis=0).sum()))]),
        np.eye(3)[y],
    )

    def error(ridge):
        total = 0
        for row in range(30):
            a, b = np.delete(inputs, row, axis=0), np.delete(targets, row, axis=0)
            w = np.linalg.solve(a.T @ a + 30 * ridge * np.eye(columns + 1), a.T @ b)
            total += np.sum((inputs[row] @ w - targets[row]) ** 2)
        return total

    ridge = ContinualRidge().fit(x, y).ridge_
    assert error(ridge) == min(error(ridge * 10 ** (step / 4)) for step in range(-8, 9))


@pytest.mark.slow
def test_it_stores_no_more_than_its_rank_and_goes_on_after_pickling():
    features, labels = clusters(3, tasks=3, rows=300, columns=100)
    names = [np.array(list("fedcba"))[y] for y in labels]
    learner = trained(ContinualRidge(5, 0.1), features[:2], names[:2])
    content = pickle.dumps(learner)
    assert len(content) < 8 * 101 * (5 + 4 + 1) + 1500  # the directions, the weights and the centre
    resumed = pickle.loads(content).partial_fit(features[2], names[2])
    expected = plain_scores(features, [np.eye(6)[y] for y in labels], "topk", 5, 0.1)(features[0])
    assert resumed.predict(features[0]).tolist() == ["fedcba"[i] for i in expected.argmax(axis=1)]


def test_scikit_learn_can_clone_and_search_it():
    (x,), (y,) = clusters(4, tasks=1, classes=3)
    pipeline = make_pipeline(StandardScaler(), ContinualRidge(3))
    search = GridSearchCV(pipeline, {"continualridge__ridge": [1e-2, 1e4]}, cv=3, error_score="raise").fit(
        x, y
    )
    assert search.best_params_ == {"continualridge__ridge": 1e-2} and search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([[1, 2, 3]], [0], "3 columns"),
        ([[1, np.nan]], [0], "not finite"),
        ([[1, 2j]], [0], "real numbers"),
        ([[1, 2]], [0, 1], "a label for each"),
        ([[1, 2]], ["ant"], "classes like those"),
        ([[1, 2]], [0.5], "regress=True"),
        ([[1, 2]], [None], "missing label"),
        ([[1, 2], [1]], [0, 1], "rows of X differ"),
        ([[1, 2], [1, 3]], [[0, 1], [1]], "rows of y differ"),
        ([[2.0**100] * 2] * 4, [2, 3, 2, 3], "rounding would decide"),
    ],
)
def test_a_refused_task_changes_nothing(x, y, cause):
    learner = ContinualRidge(1, 0.1).partial_fit([[0, 1], [1, 0]], [0, 1])
    before = pickle.dumps(learner)
    with pytest.raises(InputError, match=cause):
        learner.partial_fit(x, y)
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize(
    "settings", [{"rank": -1}, {"rank": 1.5}, {"ridge": 0}, {"ridge": 1e-30}, {"method": "ewc"}]
)
def test_bad_settings_are_refused(settings):
    learner = ContinualRidge(**settings)
    with pytest.raises(InputError, match=next(iter(settings))):
        learner.partial_fit([[0, 1], [1, 0]], [0, 1])
    assert vars(learner) == learner.get_params()


@pytest.mark.parametrize(
    ("names", "cause"), [("ba", "another order"), ("ac", "column 'b'"), ("abc", "column 'c'")]
)
def test_a_frame_with_other_columns_than_the_first_is_refused(names, cause):
    table = pd.DataFrame(np.eye(3), columns=list("abc"))
    learner = ContinualRidge(1, 0.1).fit(table[["a", "b"]], [0, 1, 1])
    with pytest.raises(InputError, match=cause):
        learner.predict(table[list(names)])
    assert learner.fit(table[list(names)], [0, 1, 1]).n_features_in_ == len(names)
