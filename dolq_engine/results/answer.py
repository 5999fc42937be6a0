"""What a search found and how far to trust it: the body of `result.json`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from dolq_engine.data.dataset import Change
from dolq_engine.simulation.course import Timing

Verdict = Literal["determined", "ambiguous", "inadequate"]
Stop = Literal["finished", "rounds", "time", "tokens", "interrupted", "failed"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Slope(Part):
    """How a constant goes with a column that describes its experiment.

    If `power`, it goes as that power of the column. Otherwise each unit of the column adds so much
    to the constant, on the scale of its spread.
    """

    value: float
    interval: tuple[float, float]
    power: bool


class Value(Part):
    """With its 95% interval, which is absent if it was fixed or the data leave it open.

    If it has a `spread`, it is the centre of a population. That is the SD between experiments, of
    the logarithm for a constant that keeps its sign. The `covariates` explain some of it.
    """

    value: float
    interval: tuple[float, float] | None = None
    spread: float | None = None
    covariates: dict[str, Slope] = {}

    @model_serializer(mode="wrap")
    def _without_blanks(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = handler(self).items()
        return {key: x for key, x in fields if x or key not in ("spread", "covariates")}


class Estimate(Value):
    """`name` is the user's own, or `coefficient`, or the constant's slot in the shape (`_a`)."""

    name: str


class Opinion(Part):
    """One evaluator's vote on a term."""

    evaluator: str
    vote: Literal["keep", "hold", "remove"]
    reason: str


class Remark(Part):
    """A name in the field's words, and the proposer or evaluator that gave it."""

    text: str
    by: str


class Credit(Part):
    """The mechanism that the model was proposed as, and the proposer."""

    name: str
    reason: str
    by: str


class TermReport(Part):
    """`text` is the term with its constants, `shape` without; `reason` is its proposer's.

    `support` is the share of the evidence held by models with this term. `impact` is the factor by
    which the error grows when the coefficient is zeroed. `vote` is the lowest of the `opinions`.
    """

    id: str
    state: str
    shape: str
    text: str
    constants: list[Estimate]
    origin: str
    reason: str
    support: float
    impact: float | None
    vote: Literal["keep", "hold", "remove"] | None
    opinions: list[Opinion]


class Alternative(Part):
    """Another model. `score` is in nats, lower is better; `error` is mean MSE over variance."""

    equations: dict[str, str]
    size: int
    score: float
    error: float


class ExperimentFit(Part):
    """`start` is at the time of the model's starts, or else at the experiment's first.

    An experiment with `constants` of its own has its own `equations` too.
    """

    name: str
    start: dict[str, float]
    r2: dict[str, float | None]
    equations: dict[str, str] | None = None
    constants: dict[str, float] = {}


class Noise(Part):
    """A measurement's standard deviation is `hypot(additive, proportional * value)`.

    If `log`, then `proportional` is that of its logarithm. If `counts`, it multiplies the root of
    the value. If `known`, the data gave each value's own, and these two only sum them up.
    """

    additive: float
    proportional: float
    log: bool = False
    counts: bool = False
    known: bool = False


class Errors(Part):
    """The likeliest `source` of the errors, with the share of the evidence that it holds.

    `correlation` is from one row to the next. `drift` is the SD by which noise moves each state in
    one unit of time, as a share of the state if `relative`. `totals` are running totals of counts.
    """

    source: Literal["independent", "correlated", "dynamics", "totals"]
    support: float
    correlation: float = 0.0
    drift: dict[str, float] = {}
    relative: bool = False


class LeftOut(Part):
    """A measurement that was not fitted. `line` is where it stands in its file."""

    experiment: str
    column: str
    line: int
    time: float
    value: float
    reason: str


class Edit(Part):
    """A change to the user's model, and the nats by which it raises the evidence.

    Those are None if the model cannot be fitted without the process.
    """

    action: Literal["add", "drop"]
    process: str
    nats: float | None


class Prediction(Part):
    """R² on data that the constants were not fitted to; `on` says which, in a few words."""

    on: str
    r2: dict[str, float | None]


class Answer(Part):
    """`model` has the statements that `fit` takes, and `constants` the values of their names.

    `fixed` lists the constants that were not fitted; any other with no interval is open.
    `equations` has every state's whole rate, with numbers; `r2` has each measured column (None:
    constant). `combinations` are formulas of open constants that the data do fix. `timing` says how
    inputs and clocks were read, and `changes` what was done to the data.

    `derivatives` names the states that are another's rate, as second-order equations have:
    `{"x_dot": "x"}`. `summary` is the verdict in a plain sentence. `frontier` is the best model of
    each size. `next_experiment` is the start and the inputs at which the rivals differ most.
    `failure` says why a run that `stopped` as `failed` could not go on.

    `processes` name the terms, by id, and `meanings` the constants and unmeasured states. Any text
    by one of the `llm_components` was written by an LLM.
    """

    equations: dict[str, str]
    model: list[str]
    constants: dict[str, Value]
    log_likelihood: float | None
    r2: dict[str, float | None]
    verdict: Verdict
    summary: str
    score: float
    terms: list[TermReport]
    rivals: list[Alternative]
    frontier: list[Alternative]
    experiments: list[ExperimentFit]
    noise: dict[str, Noise]
    errors: Errors | None = None
    fixed: list[str] = []
    combinations: dict[str, Value] = {}
    edits: list[Edit] = []
    timing: Timing = Timing()
    changes: list[Change] = []
    left_out: list[LeftOut] = []
    derivatives: dict[str, str] = {}
    predictions: list[Prediction] = []
    next_experiment: dict[str, float] | None = None
    insight: str = ""
    mechanism: Credit | None = None
    processes: dict[str, Remark] = {}
    meanings: dict[str, Remark] = {}
    llm_components: list[str] = []
    rounds: int = 0
    stopped: Stop = "finished"
    failure: str | None = None
