"""What every rule is: frozen parameters, a state with two compiled steps, and a certificate."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import SingleRule
from hedgerow._engine.faults import LARGEST
from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Mixer, Round, RuleState
from hedgerow._engine.source import Source
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import fields_of
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import number
from hedgerow.errors import HedgerowError, unknown
from hedgerow.losses import BaseLoss


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a rule may know of its run, beyond its own parameters."""

    experts: int
    prior: tuple[float, ...] | None = None
    """Positive, in any scale; None for uniform."""
    discount: float = 1.0
    loss: BaseLoss | None = None
    """None for bare losses, which are taken to be of unit size."""
    gradient: bool = False
    levels: tuple[float, ...] = ()
    classes: int = 0
    blocked: bool = False
    """Whether rows have positions: in a block, or among the horizons of an issue."""
    context: int = 0
    """How many context columns the job has had. New ones come last; a dropped one stays empty."""
    seed: int | None = None
    tie: int = 1
    """Which of the votes 0 and 1 wins a tie."""

    @property
    def components(self) -> int:
        return len(self.levels) or self.classes or 1

    @property
    def weights(self) -> Floats:
        """The prior, summing to 1."""
        prior = np.ones(self.experts) if self.prior is None else np.array(self.prior)
        return prior / float(prior.sum())

    def advice(self) -> Spec:
        floor, ceiling = self.loss.domain if self.loss else (-LARGEST, LARGEST)
        return Spec(Advice, floor=floor, ceiling=ceiling, classes=self.classes > 0)

    def scoring(self) -> Spec:
        assert self.loss is not None
        return self.loss.part(self.levels, self.classes > 0, self.tie)


class _RecipeClass(type):
    def __call__(cls, *arguments: Any, **parameters: Any) -> Any:
        for name in parameters:
            names = [parameter.name for parameter in fields(cls)]  # type: ignore[arg-type]
            if name not in names:
                raise _UnknownParameter(*unknown(f"parameter of {cls.__name__}", name, names).args)
        return super().__call__(*arguments, **parameters)


class _UnknownParameter(HedgerowError, TypeError):
    """A `TypeError` too, as from any other constructor."""


@dataclass(frozen=True, kw_only=True)
class Recipe(metaclass=_RecipeClass):
    """Parameters that a state file can hold: numbers, text, tuples and other recipes."""

    known: ClassVar[dict[str, type["Recipe"]]] = {}

    def __init_subclass__(cls) -> None:
        taken = Recipe.known.get(cls.__name__)
        if taken is None or not taken.__module__.startswith("hedgerow."):
            Recipe.known[cls.__name__] = cls

    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self, parameter: str, *, optional: bool = False, **limits: float) -> None:
        """Refuse a parameter outside its range (by default: positive), and store it as a float."""
        if not (optional and getattr(self, parameter) is None):
            value = number(f"{self.name}'s {parameter}", getattr(self, parameter), **limits)
            object.__setattr__(self, parameter, value)


@dataclass(frozen=True, kw_only=True)
class Method(Recipe):
    """Anything that `combine` takes as its `rule`."""

    rejects: ClassVar[frozenset[str]] = frozenset({"discount"})
    """The modes that it cannot run in, among gradient, sleeping, discount, delay and prior."""
    pooled: ClassVar[bool] = False
    """Whether it learns across the series of a pool."""
    default_loss: ClassVar[str] = "square"
    prefers_gradient: ClassVar[bool] = True
    admits_newcomers: ClassVar[bool] = False
    """Whether its bound survives an expert that arrives unannounced."""
    exponential: ClassVar[bool] = False
    """Whether it reports each round's rate, mix loss and mixability gap."""
    assumption: ClassVar[str] = "losses that its `admits` step returns True for"
    """What it needs of the losses, for the message when they break it."""

    def takes(self, mode: str) -> bool:
        return mode not in self.rejects

    def validate(self, setup: Setup) -> None:
        """Refuse a run that this rule cannot make."""
        asked = {"gradient": setup.gradient, "discount": setup.discount < 1, "prior": setup.prior}
        for mode, wanted in asked.items():
            if wanted and not self.takes(mode):
                raise HedgerowError(f"{self!r} cannot run with a {mode}: leave `{mode}` out.")

    def learner(self, setup: Setup) -> Spec:
        """The compiled learner that combines forecasts: a `Learner` record."""
        raise NotImplementedError

    def bounds(self, learner: Snapshot, setup: Setup) -> Floats | None:
        """Certificates on the (discounted) regret by series and expert; NaN where none holds."""
        return None


@dataclass(frozen=True, kw_only=True)
class Rule(Method):
    """A rule that turns losses into weights. Subclass it to add your own.

    A subclass names its `State`, and its dataclass fields are its parameters.

    Example:
        >>> from dataclasses import dataclass
        >>> import hedgerow as hr
        >>> class InverseState(hr.RuleState):
        ...     power: float = hr.setting()
        ...     total: hr.Vector = hr.kept(start=1.0)
        ...
        ...     def weigh(self, awake, out):
        ...         for k in range(len(out)):
        ...             out[k] = self.total[k] ** -self.power
        ...
        ...     def update(self, round):
        ...         for k in range(len(self.total)):
        ...             self.total[k] += round.losses[k]
        >>> @dataclass(frozen=True, kw_only=True)
        ... class Inverse(hr.Rule):
        ...     power: float = 1.0
        ...     State = InverseState
        >>> hr.allocate([[0, 1], [0, 1]], Inverse(power=2)).weights[-1]
        array([0.8, 0.2])
    """

    State: ClassVar[type[RuleState]]
    votes: ClassVar[bool] = False
    """Whether it pays for its majority vote's mistakes, not for its weights' mean loss."""
    absorbs_delay: ClassVar[bool] = False
    """Whether its certificate already accounts for late outcomes."""

    def values(self, setup: Setup) -> dict[str, Any]:
        """The state's settings and starting values; by default, the parameters of those names."""
        declared = fields_of(self.State)  # type: ignore[arg-type]
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name in declared}

    def certificate(self, state: Snapshot) -> Floats | None:
        """What the regret to each expert cannot exceed, given the state's fields as arrays."""
        return None

    def tuned(self, source: Source) -> "Rule":
        """The rule to run on a whole table of losses, for experiments that tune in hindsight."""
        return self

    def state(self, setup: Setup) -> Spec:
        for name in ("weigh", "update"):
            if getattr(self.State, name) is getattr(RuleState, name):
                raise HedgerowError(f"{self.State.__name__} needs a method `{name}`.")
        prior = setup.weights
        common = {"prior": prior, "complexity": -np.log(prior.min())}
        return Spec(self.State, **common, **self.values(setup))

    def mixer(self, setup: Setup, scope: str | None = None) -> Spec:
        """The rule inside the shared wrappers, over `setup.experts` experts."""
        return Spec(
            Mixer,
            axes={"experts": setup.experts},
            scope=scope,
            rule=self.state(setup),
            round=Spec(Round),
            everyone=np.ones(setup.experts),
            discount=setup.discount,
            takes_sleepers=self.takes("sleeping"),
            takes_delay=self.takes("delay"),
        )

    def learner(self, setup: Setup) -> Spec:
        return Spec(SingleRule, mixer=self.mixer(setup), gradient=setup.gradient)

    def bounds(self, learner: Snapshot, setup: Setup) -> Floats | None:
        mixer = learner.mixer.undiscounted(setup.discount)
        with np.errstate(divide="ignore", invalid="ignore"):
            certificate = self.certificate(mixer.rule)
        if certificate is None:
            return None
        if setup.experts == 1:
            return np.asarray(np.zeros_like(mixer.drift))
        bounds = certificate + (0 if self.absorbs_delay else 1) * mixer.drift
        void = (mixer.late_rounds > 0) & (setup.discount < 1)
        return np.asarray(np.where(void, np.nan, bounds))
