"""Trying again after a failure that may pass."""

from collections.abc import Callable
from time import sleep
from typing import TYPE_CHECKING, NoReturn

from dolq_engine.errors import LLMError
from dolq_engine.loading import LOADING
from dolq_engine.plugin.roles.backend import TransientError

if TYPE_CHECKING:
    from tenacity import RetryCallState

FIRST_WAIT = 0.5  # seconds, and twice as many with each try
LONGEST_WAIT = 60  # rate limits are by the minute, so a longer Retry-After means a closed door
SILENT_WAIT = 2  # a longer pause looks like a hang unless it is explained


def persist[T](attempt: Callable[[], T], warn: Callable[[str], None], most_retries: int = 10) -> T:
    """What `attempt` gives. Each `TransientError` says how often to try again, and when."""
    with LOADING:
        from tenacity import Retrying, retry_if_exception_type  # a run without an LLM needs none

    def hopeless(state: RetryCallState) -> bool:
        retries = min(_error(state).retries, most_retries)
        return state.attempt_number > retries or _wait(state) > LONGEST_WAIT

    def explain(state: RetryCallState) -> None:
        if _wait(state) > SILENT_WAIT:
            warn(f"{_error(state)} Trying again in {_wait(state):.0f} s.")

    return Retrying(
        retry=retry_if_exception_type(TransientError),
        wait=_wait,
        stop=hopeless,
        before_sleep=explain,
        sleep=sleep,
        retry_error_callback=_give_up,
    )(attempt)


def _error(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _wait(state: RetryCallState) -> float:
    asked = _error(state).wait
    return FIRST_WAIT * 2.0 ** (state.attempt_number - 1) if asked is None else asked


def _give_up(state: RetryCallState) -> NoReturn:
    if _wait(state) > LONGEST_WAIT:
        raise LLMError(f"{_error(state)} It asks for a wait of {_wait(state):.0f} s.")
    raise LLMError(f"{_error(state)} Gave up after {state.attempt_number} tries.")
