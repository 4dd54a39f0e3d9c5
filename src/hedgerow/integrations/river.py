"""river estimators that combine a dict of forecasts, or the river models that they wrap."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np

from hedgerow._api.combiner import Combiner
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import is_empty
from hedgerow.errors import HedgerowError
from hedgerow.integrations._extras import extra
from hedgerow.losses import BaseLoss

with extra("river"):
    from river import base, linear_model, naive_bayes, preprocessing, tree

Features = dict[Any, Any]


class _Combination(base.Estimator):
    """Keeps the last forecast open, so that predicting and then learning on `x` combines once."""

    def __init__(
        self,
        models: Sequence[Any] | Mapping[str, Any] | None = None,
        rule: RuleLike | None = None,
        loss: str | BaseLoss | None = None,
        prior: Sequence[float] | Mapping[str, float] | None = None,
        discount: float | None = None,
        gradient: bool | None = None,
    ) -> None:
        self.models, self.rule, self.loss = models, rule, loss
        self.prior, self.discount, self.gradient = prior, discount, gradient
        named = _by_name(models)
        self._models = list(named.values())
        self.combiner = Combiner(
            rule,
            None if models is None else list(named),
            loss=loss,
            prior=prior,
            discount=discount,
            gradient=gradient,
            **self._shape(),
        )
        self._open: Features | None = None

    def _shape(self) -> dict[str, Any]:
        return {}

    def _forecasts(self, x: Features) -> Any:
        raise NotImplementedError

    def _discard_open(self) -> None:
        if self._open is not None:
            self.combiner.discard()
            self._open = None

    def _issue(self, x: Features) -> Any:
        self._discard_open()
        forecasts = self._forecasts(x)
        if not forecasts:
            return nan
        combined = self.combiner.predict(forecasts)
        self._open = dict(x)
        return combined

    def _learn(self, x: Features, y: Any, outcome: Any) -> None:
        try:
            issued = x == self._open
        except (TypeError, ValueError):  # features such as arrays do not compare
            issued = False
        if not issued:
            self._issue(x)
        if self._open is not None:
            self.combiner.update(outcome)
            self._open = None
        if self._models and not is_empty(y):
            for model in self._models:
                model.learn_one(x, y)

    @property
    def weights(self) -> dict[str, float]:
        """Who holds the weight now. Models given in a list are named "0", "1" and so on."""
        return dict(zip(self.combiner.experts, self.combiner.weights.tolist(), strict=True))

    def clone(self, new_params: Features | None = None, include_attributes: bool = False) -> Any:
        """A fresh estimator. river itself would copy a list of models with all they had learned."""
        if include_attributes:
            twin = super().clone(new_params, True)
            twin._models = list(_by_name(twin.models).values())
            return twin
        fresh: Any = None
        if isinstance(self.models, Mapping):
            fresh = {name: model.clone() for name, model in self.models.items()}
        elif self.models is not None:
            fresh = [model.clone() for model in self.models]
        return super().clone({"models": fresh, **(new_params or {})})


class Regressor(_Combination, base.Regressor):
    """Combine forecasts online. A replacement for `river.ensemble.EWARegressor`.

    Args:
        models: river regressors, in a list or by name, which learn along with the combination.
            Without them, `x` holds the forecasts by expert: keys may come and go, and one that is
            absent, None or NaN is asleep. With nobody awake, the prediction is NaN.
        rule, loss, prior, discount, gradient: as for `hedgerow.combine`.
    """

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {
            "models": [
                preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1),
                preprocessing.StandardScaler() | linear_model.PARegressor(),
            ]
        }

    def _forecasts(self, x: Features) -> Any:
        return [model.predict_one(x) for model in self._models] if self._models else x

    def predict_one(self, x: Features) -> float:
        return self._issue(x)  # type: ignore[no-any-return]

    def learn_one(self, x: Features, y: Any) -> None:
        self._learn(x, y, y)


class Classifier(_Combination, base.Classifier):
    """Combine class probabilities online. A new label may appear at any time.

    Args:
        models: river classifiers, in a list or by name, which learn along with the combination.
            Without them, `x` holds each expert's answer: a float is its probability of True, a
            dict its probabilities by label, and anything else a vote for that label.
        loss: "brier" (default) or "log".
        rule, prior, discount, gradient: as for `hedgerow.combine`.
    """

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"models": [naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()]}

    def _shape(self) -> dict[str, Any]:
        self._places: dict[Hashable, int] = {}
        return {"classes": range(2)}

    @property
    def _multiclass(self) -> bool:
        return len(self._places) > 2 or any(model._multiclass for model in self._models)

    def _admit(self, labels: Sequence[Hashable]) -> None:
        """Give each new label a class, of which the experts have so far said nothing."""
        new = [label for label in dict.fromkeys(labels) if label not in self._places]
        count = len(self._places) + len(new)
        if new and count > 2:
            self._discard_open()
            job = self.combiner.job
            job.settings = replace(job.settings, classes=tuple(map(str, range(count))))
            if job.experts:
                job.admit([])
            self.combiner = Combiner.resuming(job)
        for label in new:
            self._places[label] = len(self._places)

    def _forecasts(self, x: Features) -> Any:
        if self._models:
            answers = zip(self.combiner.experts, (_ask(m, x) for m in self._models), strict=True)
        else:
            answers = x.items()  # type: ignore[assignment]
        beliefs = {name: _by_label(name, answer) for name, answer in answers}
        self._admit([label for belief in beliefs.values() for label in belief])
        rows = np.zeros((len(beliefs), max(len(self._places), 2)))
        for row, belief in zip(rows, beliefs.values(), strict=True):
            for label, probability in belief.items():
                row[self._places[label]] = probability
        # A model that has seen nothing like this row may give every label 0.
        rows[~rows.any(axis=1)] = nan
        return dict(zip(beliefs, rows, strict=True))

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        combined = np.atleast_1d(self._issue(x))[: len(self._places)]
        if not combined.sum() > 0:
            return {}
        return dict(zip(self._places, (combined / combined.sum()).tolist(), strict=True))

    def learn_one(self, x: Features, y: Any) -> None:
        if not is_empty(y):
            self._admit([y])
            self._learn(x, y, self._places[y])


def _by_name(models: Sequence[Any] | Mapping[str, Any] | None) -> dict[Any, Any]:
    return dict(models if isinstance(models, Mapping) else enumerate(models or ()))


def _ask(model: Any, x: Features) -> Any:
    try:
        return model.predict_proba_one(x)
    except NotImplementedError:
        label = model.predict_one(x)
        return None if label is None else {label: 1.0}


def _by_label(name: Hashable, answer: Any) -> Mapping[Hashable, float]:
    if isinstance(answer, Mapping):
        return answer
    if is_empty(answer):
        return {}
    if not isinstance(answer, float | np.floating):
        return {answer: 1.0}
    if not 0 <= answer <= 1:
        raise HedgerowError(f"Expert {name!r}: {answer} is not a probability.")
    return {False: 1 - float(answer), True: float(answer)}
