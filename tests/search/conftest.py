import pytest


@pytest.fixture(scope="session")
def terms():
    """A result's coefficients, by state and shape."""

    def terms(result):
        found = {state: {} for state in result.answer.equations}
        for term in result.answer.terms:
            found[term.state][term.shape] = term.constants[0].value
        return found

    return terms


@pytest.fixture(scope="session")
def predation(measure):
    def predation(start=(10, 3), growth=1.1, **more):
        def rates(t, x, y):
            return [growth * x - 0.4 * x * y, 0.1 * x * y - 0.5 * y]

        return measure(rates, start, 20, **more)

    return predation
