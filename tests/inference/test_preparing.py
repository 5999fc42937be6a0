import numpy as np
import pytest

from dolq_engine.api import Model
from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.inference.noise import independent_share, noise_from_differences
from dolq_engine.inference.outliers import outliers, suspects
from dolq_engine.inference.record import Record
from dolq_engine.inference.reducing import reduced
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.simulation.course import Timing


def wave(rows, periods=3):
    times = np.linspace(0, 2 * np.pi * periods, rows)
    return times, 2 + np.sin(times)[:, None]


@pytest.mark.parametrize(("additive", "proportional"), [(0.05, 0), (0, 0.02)])
def test_noise_is_estimated_without_a_model(dataset, additive, proportional):
    times = np.linspace(0, 5, 280)
    clean = np.exp(times)[:, None]
    scale = np.hypot(additive, proportional * clean)
    noisy = clean + scale * np.random.default_rng(0).standard_normal(clean.shape)
    record = Record.of(dataset(times, noisy), Timing())
    found = noise_from_differences(record).deviations(record, clean[:, 0])
    assert found == pytest.approx(scale[:, 0], rel=0.35)


def test_smoothing_comes_closer_to_the_truth(dataset):
    times, clean = wave(250)
    data = dataset(times, clean + np.random.default_rng(0).normal(0, 0.1, clean.shape))
    curve = Smooth(Record.of(data, Timing())).curves(Model(("x",)))["x"]
    assert np.std(curve.rows - clean[:, 0]) < 0.05
    assert np.std(curve.rates[:, -1] - np.cos(times[1:])) < 0.15


def test_a_long_noisy_record_is_averaged(dataset):
    times, clean = wave(50_000)
    data = dataset(times, clean + np.random.default_rng(0).normal(0, 0.1, clean.shape))
    part, is_short = reduced(data, MOST_ROWS)
    [short] = part.experiments
    assert len(short.times) <= 300
    assert not is_short
    assert np.nanstd(short.states[:, 0] - 2 - np.sin(short.times)) < 0.012


@pytest.mark.parametrize(("rows", "periods"), [(50_000, 3), (1200, 60), (20_000, 200)])
def test_a_long_exact_record_stays_exact(dataset, rows, periods):
    [short] = reduced(dataset(*wave(rows, periods)), MOST_ROWS)[0].experiments
    assert short.states[:, 0] == pytest.approx(2 + np.sin(short.times), abs=1e-12)
    assert len(short.times) > 5 * periods


@pytest.mark.parametrize("seed", range(8))
def test_wild_values_are_found_and_no_others(dataset, seed):
    rng = np.random.default_rng(seed)
    times, clean = wave(200)
    states = clean * (1 + 0.01 * rng.standard_normal(clean.shape))
    wild = 10 + 45 * np.arange(4) + rng.integers(20, size=4)
    states[wild] += rng.choice([-1, 1], (4, 1))
    data = dataset(times, states)
    assert list(np.flatnonzero(suspects(data.experiments[0]))) == list(wild)
    missed = outliers(Record.of(data, Timing()), clean[:, 0], 0.01 * clean[:, 0])
    assert list(np.flatnonzero(missed)) == list(wild)


@pytest.mark.parametrize(
    "signal", [lambda t: np.exp(-30 * t), lambda t: 1.0 * (t > 5), lambda t: np.round(t / 3) / 3]
)
def test_transients_steps_and_coarse_readings_are_not_outliers(dataset, signal):
    times = np.linspace(0, 10, 150)
    assert not suspects(dataset(times, signal(times)[:, None]).experiments[0]).any()


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_effective_sample_size_of_an_autoregression(memory):
    shocks, errors = np.random.default_rng(0).standard_normal(20_000), [0.0]
    for shock in shocks:
        errors.append(memory * errors[-1] + shock)
    expected = (1 - memory) / (1 + memory)
    assert independent_share(np.array(errors)) == pytest.approx(expected, rel=0.2)
