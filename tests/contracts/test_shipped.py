"""Every shipped component passes the contract of its role, and faulty ones do not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from dolq_engine import testing
from dolq_engine.api import Backend, Evaluator, Finding, Integrator, Objection, Optimizer, Proposer
from dolq_engine.plugin.registry import Registry

SHIPPED = [offer for offer in Registry().offers if offer.source.provider == "dolq-engine"]


def every(role):
    offers = [offer for offer in SHIPPED if offer.role is role]

    @pytest.fixture(autouse=True, params=offers, ids=lambda offer: offer.name)
    def choose(self, request):
        self.component = request.param.component()

    return choose


class TestProposers(testing.ProposerContract):
    choose = every(Proposer)


class TestOptimizers(testing.OptimizerContract):
    choose = every(Optimizer)


class TestEvaluators(testing.EvaluatorContract):
    choose = every(Evaluator)


class TestIntegrators(testing.IntegratorContract):
    choose = every(Integrator)


class Server(BaseHTTPRequestHandler):
    """Speaks both protocols at once, and fails under /broken."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        message = {"message": {"content": '{"term": "x"}'}}
        ollama = message | {"done_reason": "stop", "models": [{"name": "mock"}]}
        openai = {"choices": [message | {"finish_reason": "stop"}], "data": [{"id": "mock"}]}
        self.send_response(500 if "broken" in self.path else 200)
        self.end_headers()
        self.wfile.write(b"" if "broken" in self.path else json.dumps(ollama | openai).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address():
    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class TestBackends(testing.BackendContract):
    @pytest.fixture(
        autouse=True, params=[o for o in SHIPPED if o.role is Backend], ids=lambda o: o.name
    )
    def choose(self, request, address):
        self.component = request.param.component(model="mock", base_url=address)
        self.failing = request.param.component(model="mock", base_url=f"{address}/broken")


class Unseeded(Proposer):
    def propose(self, feedback, context):
        return context.parse(f"{np.random.default_rng().random()}*x")


class Wordy(Proposer):
    def propose(self, feedback, context):
        return ["x**2"]


class Misspelt(Evaluator):
    def evaluate(self, candidate, context):
        return [Finding(term, "drop") for term in candidate.terms]


class Meddling(Evaluator):
    def evaluate(self, candidate, context):
        context.data.experiments[0].states[:] -= 1
        return []


class Bribing(Evaluator):
    def evaluate(self, candidate, context):
        return [Objection("I like it", -5)]


class Idle(Optimizer):
    def minimize(self, problem, context):
        return problem.start


class Frozen(Integrator):
    def advance(self, hops):
        return hops.starts[:, 1 : 1 + len(hops.candidate.states)]


class Bare(Backend):
    def complete(self, request):
        return '{"term": "x"}'


@pytest.mark.parametrize(
    ("test", "faulty"),
    [
        ("ProposerContract.test_it_repeats_itself_given_the_same_seed", Unseeded),
        ("ProposerContract.test_it_proposes_terms_in_the_variables_of_the_data", Wordy),
        ("ProposerContract.test_it_says_what_it_does", Wordy),
        ("EvaluatorContract.test_it_votes_once_at_most_on_terms_that_it_was_shown", Misspelt),
        ("EvaluatorContract.test_it_votes_once_at_most_on_terms_that_it_was_shown", Meddling),
        ("OptimizerContract.test_it_finds_the_optimum_from_nearby", Idle),
        ("EvaluatorContract.test_its_objections_have_a_reason_and_reward_nothing", Bribing),
        ("OptimizerContract.test_it_fits_a_model_to_measurements", Idle),
        ("IntegratorContract.test_time_and_inputs_move_during_a_hop", Frozen),
        ("BackendContract.test_it_brings_back_a_reply", Bare),
    ],
)
def test_a_faulty_component_fails_its_contract(test, faulty):
    kind, method = test.split(".")
    contract = getattr(testing, kind)()
    contract.component = faulty()
    with pytest.raises(AssertionError):
        getattr(contract, method)()
