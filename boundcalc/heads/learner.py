"""The learner that `plan` measures on real labels, as an estimator for use on your own data.

It is the paper's equation (3) with a ridge. This module checks the user's arrays and keeps track of the
classes; the regression is in memories.py. There a `Batch` is one task's rows, a `Centring` subtracts the
first task's mean and adds a constant input for the intercept, and a `Memory` is Σ or the stored rows.
"""

from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boundcalc.errors import InputError, quoted, require_choice, suggestion
from boundcalc.heads.memories import (
    Batch,
    Centring,
    Memory,
    StoredRows,
    checked_ridge,
    empty_memory,
    ridge_by_leave_one_out,
)
from boundcalc.model.targets import Columns, TableShape
from boundcalc.numerics.doubles import Doubles

Method = Literal["topk", "diagonal", "projection", "replay"]
_PARAMETERS = ("rank", "ridge", "method", "regress", "columns")
_LEAST_LATER_RIDGE = 1e-14
"""The least ρ, as a share of the trace of a later task's XᵀX/n. It is far below the first task's limit,
`LEAST_RIDGE`, since ρ is fixed by then. Much lower, adding ρ would be lost in rounding."""


class ContinualRidge:
    """A linear last layer with an intercept that learns one task at a time, in the manner of scikit-learn.

    Each call of `partial_fit` is one task, and minimises ‖y − Xw‖²/n + (w − w₀)ᵀ(Σ + ρI)(w − w₀). Here w₀ are
    the weights before the task, Σ is what is remembered of the earlier tasks' XᵀX/n, and n is the number
    of rows of the first task. A class is a column of y that is 1 in its rows. It may first appear
    in any task. In place of Σ, projection freezes the remembered directions, and replay adds stored rows.

    Args:
        rank: The directions to keep, or under replay the rows to keep of each task. 0 keeps nothing.
            None keeps everything, which under "topk" is the Gram matrix and equals joint learning.
        ridge: ρ. With "auto" it is chosen by the leave-one-out error on the first task.
        method: "topk", "diagonal" (which has no rank), "projection" or "replay".
        regress: Whether labels that are whole numbers are quantities. By default they are classes.
        columns: Set by a plan's `learner()`: the columns that the plan used. X may then also hold those that
            it left out. By default all columns are used, and they must stay those of the first task.

    Attributes:
        classes_: The classes so far, sorted; None if the labels are quantities.
        ridge_: The ρ in use.
        coef_, intercept_: The scores of the rows X are X @ coef_.T + intercept_, on the columns in use.

    >>> head = ContinualRidge(rank=2, ridge=0.01).partial_fit([[0, 0], [1, 0]], ["ant", "bee"])
    >>> head.partial_fit([[0, 1], [0, 2]], ["cow", "cow"]).predict([[1, 0], [0, 2]]).tolist()
    ['bee', 'cow']
    """

    classes_: NDArray[Any] | None
    ridge_: float
    _columns: Columns
    _weights: Doubles
    _memory: Memory

    def __init__(
        self,
        rank: int | None = None,
        ridge: float | Literal["auto"] = "auto",
        *,
        method: Method = "topk",
        regress: bool = False,
        columns: Columns | None = None,
    ) -> None:
        self.rank, self.ridge, self.method, self.regress = rank, ridge, method, regress
        self.columns = columns

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor."""
        return {name: getattr(self, name) for name in _PARAMETERS}

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor. They take effect at the next `fit`."""
        for name, value in params.items():
            if name not in _PARAMETERS:
                raise InputError(f"unknown parameter {quoted(name)}; {suggestion(name, _PARAMETERS)}")
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        return f"ContinualRidge({', '.join(f'{k}={v!r}' for k, v in self.get_params().items())})"

    def __sklearn_tags__(self) -> Any:
        """What scikit-learn's pipelines and searches ask of an estimator. Nothing else calls it."""
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.regress else "classifier", TargetTags(required=True))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn this as the first task."""
        # A fresh learner does the work, so that this one stays as it was if the input is refused.
        vars(self).update(vars(type(self)(**self.get_params()).partial_fit(X, y)))
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn one whole task. If the input is refused, the learner stays as it was.

        Args:
            X: The features, with a row for each sample.
            y: A class, a number or a row of numbers for each sample.
            classes: Classes to give a column now, although they may appear only later.
        """
        learner = copy(self)  # a shallow copy will do, since no array is changed in place
        learner._learn(X, y, classes)
        vars(self).update(vars(learner))
        return self

    def _learn(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> None:
        if is_first := not hasattr(self, "ridge_"):
            if not isinstance(self.columns, Columns | None):
                raise InputError("columns comes from a plan's learner(); to choose others, cut X down")
            width, names = _header(X)
            self._columns = self.columns or Columns((TableShape(width, names, range(width)),))
        features = self._features(X)
        labels = _labels(y, len(features))
        if is_first:
            self._start(features, labels, classes)
        targets = self._targets(labels, classes)
        batch = Batch(features, targets, self._centring, self._n)
        if self.ridge_ < _LEAST_LATER_RIDGE * np.vdot(batch.inputs, batch.inputs):
            raise InputError(
                f"X is so large beside the ridge {self.ridge_:g} that rounding would decide the fit; "
                "scale it as the first task was, or start again with a larger ridge"
            )
        self._weights = self._memory.fit(batch, self._weights, self.ridge_)
        self._memory = self._memory.after(batch)

    def decision_function(self, X: ArrayLike) -> Doubles:
        """The scores, with a row for each sample and a column for each class or output."""
        if not hasattr(self, "ridge_"):
            raise InputError("the learner has seen no task; call partial_fit first")
        return self._centring.inputs(self._features(X)) @ self._weights

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the highest score among those of all the tasks, or the fitted numbers."""
        scores = self.decision_function(X)
        if self.classes_ is not None:
            return np.asarray(self.classes_[scores.argmax(axis=1)])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The share of rows that get their class, or for numbers the mean R² of the outputs."""
        predicted = self.predict(X)
        labels = _labels(y, len(predicted))
        self._require_like_earlier(labels)
        if self.classes_ is not None:
            return float(np.mean(predicted == labels))
        errors, spreads = np.square(labels - predicted).mean(axis=0), labels.var(axis=0)
        # As in scikit-learn, a constant output scores 1 if it is met and 0 if it is not.
        return float(
            np.where(spreads > 0, 1 - errors / np.where(spreads > 0, spreads, 1), errors == 0).mean()
        )

    @property
    def coef_(self) -> Doubles:
        return self._weights[:-1].T

    @property
    def intercept_(self) -> Doubles:
        return np.asarray(self._centring.constant * self._weights[-1] - self.coef_ @ self._centring.centre)

    def _features(self, X: ArrayLike) -> Doubles:
        places = self._columns.places(*_header(X), "the plan" if self.columns else "the first task")
        if not self.columns and list(places) != sorted(places):
            raise InputError("X has the columns of the first task in another order; give them in that order")
        # The columns are chosen first, since those that are left out may hold text.
        given = np.asarray(X.iloc[:, list(places)]) if hasattr(X, "iloc") else np.asarray(X)[:, places]
        try:
            features = given.astype(float, casting="unsafe" if given.dtype == object else "same_kind")
        except (TypeError, ValueError):
            raise InputError("X must hold real numbers") from None
        if not np.isfinite(features).all():
            raise InputError("X has an entry that is not finite; correct it, or drop its row")
        return features

    def _start(self, features: Doubles, labels: NDArray[Any], classes: ArrayLike | None) -> None:
        """Fix what the first task decides: the kind of label, the centring and ρ.

        The labels are quantities if `regress` is set, if they have several columns, or if some are not whole
        and no `classes` are given. Otherwise they are classes, which must be text or whole numbers.
        """
        require_choice("method", self.method, get_args(Method))
        if self.rank is not None and not (isinstance(self.rank, Integral) and self.rank >= 0):
            raise InputError(f"rank is {self.rank!r}; give a whole number of at least 0, or None")
        if self.ridge != "auto" and not (isinstance(self.ridge, Real) and 0 < float(self.ridge) < np.inf):
            raise InputError(f"ridge is {self.ridge!r}; give a positive number, or 'auto'")
        numbers = self.regress or labels.ndim == 2 or (classes is None and _has_fractions(labels))
        self.classes_ = None if numbers else labels[:0]
        self.n_features_in_, self._n, self._centring = features.shape[1], len(features), Centring.of(features)
        self._weights = np.zeros((features.shape[1] + 1, labels[0].size if numbers else 0))
        method = "joint" if self.rank is None and self.method == "topk" else self.method
        size = np.iinfo(int).max if self.rank is None else int(self.rank)
        self._memory = empty_memory(method, size, self._weights)
        batch = Batch(features, self._targets(labels, classes), self._centring, self._n)
        if self.ridge == "auto":
            self.ridge_ = ridge_by_leave_one_out([batch], batch.curvature)
        else:
            self.ridge_ = checked_ridge(float(self.ridge), batch.curvature)

    def _require_like_earlier(self, labels: NDArray[Any]) -> None:
        is_text = labels.dtype.kind == "U"
        if self.classes_ is None:
            if is_text or labels[0].size != self._weights.shape[1]:
                raise InputError(f"y must hold {self._weights.shape[1]} number(s) for each row")
        elif _has_fractions(labels):
            raise InputError("classes must be text or whole numbers; for quantities, set regress=True")
        elif labels.ndim == 2 or is_text != (self.classes_.dtype.kind == "U"):
            raise InputError(
                "y must hold classes like those of the first task; for numbers, set regress=True"
            )

    def _targets(self, labels: NDArray[Any], classes: ArrayLike | None) -> Doubles:
        """The labels as columns. A new class gets zero weights, as if it had been there all along."""
        self._require_like_earlier(labels)
        if self.classes_ is None:
            return labels.reshape(len(labels), -1).astype(float)
        named = labels if classes is None else _labels(classes, np.size(classes))
        self._require_like_earlier(named)
        known = np.unique(np.concatenate([self.classes_, labels, named]))
        # This matrix moves each old class's column to where that class now stands.
        widening = (self.classes_[:, None] == known).astype(float)
        self.classes_, self._weights = known, self._weights @ widening
        if isinstance(self._memory, StoredRows):
            self._memory = replace(self._memory, labels=self._memory.labels @ widening)
        return np.asarray(labels[:, None] == known, dtype=float)


def _array(name: str, given: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; give each the same entries") from None


def _header(X: Any) -> tuple[int, tuple[str, ...]]:
    """The width of X, and the headings of a DataFrame, unless they only count its columns."""
    shape = X.shape if hasattr(X, "iloc") else _array("X", X).shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"X has the shape {shape}; give a row of features for each sample")
    names = list(X.columns) if hasattr(X, "iloc") else []
    return shape[1], () if names == list(range(shape[1])) else tuple(map(str, names))


def _labels(y: ArrayLike, rows: int) -> NDArray[Any]:
    """The labels as text or as real numbers, with one axis unless there are several columns."""
    labels = _array("y", y)
    if labels.dtype == object:  # as from pandas
        if any(label is None or label != label for label in labels.flat):
            raise InputError("y has a missing label; correct it, or drop its row")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8")
    if labels.ndim not in (1, 2) or len(labels) != rows or not labels.size:
        raise InputError(f"y has the shape {labels.shape}; give a label for each of the {rows} rows")
    if labels.dtype.kind != "U" and not (labels.dtype.kind in "biuf" and np.isfinite(labels).all()):
        raise InputError("y must hold class names or finite real numbers")
    return labels.ravel() if labels[0].size == 1 else labels


def _has_fractions(labels: NDArray[Any]) -> bool:
    return labels.dtype.kind == "f" and bool((labels % 1).any())
