"""scikit-learn estimators whose features are other models' forecasts, in the order of time."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from hedgerow._api.combine import combine
from hedgerow._job.catalogue import RuleLike
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError, listing
from hedgerow.integrations._extras import extra
from hedgerow.losses import BaseLoss

with extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

# A row without an outcome stays open, which takes memory, so long inputs are predicted in pieces.
_OPEN_ROWS = 100_000
_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Combination(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        rule: RuleLike | None = None,
        *,
        loss: str | BaseLoss | None = None,
        prior: Sequence[float] | Mapping[str, float] | None = None,
        discount: float | None = None,
        gradient: bool | None = None,
    ) -> None:
        self.rule, self.loss, self.prior = rule, loss, prior
        self.discount, self.gradient = discount, gradient

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "combiner_")

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn from the rows in order."""
        self.__dict__.pop("combiner_", None)
        self.replay(X, y)
        return self

    def _learn(self, forecasts: Floats, outcomes: NDArray[Any], **shape: Any) -> Floats:
        settings = self.get_params(deep=False) | shape
        saved = getattr(self, "combiner_", None)
        result = combine(forecasts, outcomes, resume=saved, keep_weights=False, **settings)
        self.combiner_ = result.combiner
        self.weights_ = self.combiner_.weights
        return result.forecast

    def _frozen(self, forecasts: Floats) -> Floats:
        pieces = np.split(forecasts, range(_OPEN_ROWS, len(forecasts), _OPEN_ROWS))
        return np.concatenate(
            [combine(piece, resume=self.combiner_, keep_weights=False).forecast for piece in pieces]
        )


class Regressor(RegressorMixin, _Combination):  # type: ignore[misc]
    """Combine the columns of `X`, each an expert's forecasts of `y`. NaN is an expert asleep.

    The parameters are those of `hedgerow.combine`.

    Attributes:
        weights_: who holds the weight after the last row learned.
        combiner_: the `hedgerow.Combiner` that holds all that was learned.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The checks' features are arbitrary numbers, and no mix of those forecasts the target.
        tags.regressor_tags.poor_score = True
        return tags

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Go on learning from further rows."""
        self.replay(X, y)
        return self

    def replay(self, X: Any, y: Any) -> Floats:
        """As `partial_fit`, but return each row's forecast, made before its outcome was seen."""
        first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=first, y_numeric=True, **_CHECKS)
        return self._learn(X, y, experts=getattr(self, "feature_names_in_", None))

    def predict(self, X: Any) -> Floats:
        """Combine each row by what has been learned, which does not change."""
        check_is_fitted(self)
        return self._frozen(validate_data(self, X, reset=False, **_CHECKS))


class Classifier(ClassifierMixin, _Combination):  # type: ignore[misc]
    """Combine experts' class probabilities, laid out as `StackingClassifier` passes them.

    For two classes, an expert has one column: its probability of `classes_[1]`. For more, it has a
    column for each class. NaN is an expert asleep. The parameters are those of `hedgerow.combine`,
    and the loss is "brier" (default) or "log".

    Attributes:
        scored_: the experts whose first rows were not all in [0, 1]. They are read as decision
            functions, through the logistic function or softmax.
        classes_, weights_, combiner_: the labels, and as for `Regressor`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        # The tag would promise many classes on any number of columns.
        tags.classifier_tags.multi_class = False
        return tags

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Go on learning. The first call needs `classes`, unless its `y` holds them all."""
        self.replay(X, y, classes)
        return self

    def replay(self, X: Any, y: Any, classes: Any = None) -> Floats:
        """As `partial_fit`, but return each row's probabilities, from before its label was seen."""
        first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=first, **_CHECKS)
        check_classification_targets(y)
        if first:
            self.classes_ = np.unique(y if classes is None else classes)
            values = self._by_expert(X)
            self.scored_ = ((values < 0) | (values > 1)).any(axis=(0, 2))
            if len(self.classes_) > 2 and self.scored_.any() and not (X % 1 > 0).any():
                raise HedgerowError("X holds labels. With over two classes, give probabilities.")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise HedgerowError(f"classes must stay {listing(self.classes_.tolist())}.")
        if (unknown := ~np.isin(y, self.classes_)).any():
            raise HedgerowError(
                f"Row {unknown.argmax() + 1} of y: {y[unknown].tolist()[0]!r} is not one of the "
                f"classes {listing(self.classes_.tolist())}. Name all to the first partial_fit."
            )
        codes, count = np.searchsorted(self.classes_, y), len(self.classes_)
        names = getattr(self, "feature_names_in_", None) if count == 2 else None
        return self._learn(self._probabilities(X), codes, classes=range(count), experts=names)

    def predict_proba(self, X: Any) -> Floats:
        """Combine each row by what has been learned; NaN where every expert is asleep."""
        check_is_fitted(self)
        return self._frozen(self._probabilities(validate_data(self, X, reset=False, **_CHECKS)))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        probabilities = self.predict_proba(X)
        if (silent := np.isnan(probabilities).any(axis=1)).any():
            raise HedgerowError(f"Row {silent.argmax() + 1}: no expert is awake to give a class.")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def _by_expert(self, X: Floats) -> Floats:
        count = len(self.classes_)
        if count < 2:
            raise HedgerowError("y has only one class. Name them all to partial_fit as `classes`.")
        if count > 2 and X.shape[1] % count:
            raise HedgerowError(
                f"Only binary classification is supported. For {count} classes each expert needs "
                f"{count} columns, one for each class, and X has {X.shape[1]}."
            )
        return X.reshape(len(X), -1, count if count > 2 else 1)

    def _probabilities(self, X: Floats) -> Floats:
        values, scored = self._by_expert(X).copy(), self.scored_
        if len(self.classes_) > 2:
            values[:, scored] = softmax(values[:, scored], axis=2)
            return values
        values[:, scored] = expit(values[:, scored])
        return np.concatenate([1 - values, values], axis=2)
