import numpy as np
import pytest

from dolq_engine.fitting.noise import independent_share, noise_from_differences
from dolq_engine.fitting.outliers import outliers
from dolq_engine.fitting.series import Series
from dolq_engine.fitting.smoothing import smooth


def wave(rows, periods=3):
    times = np.linspace(0, 2 * np.pi * periods, rows)
    return times, 2 + np.sin(times)[:, None]


@pytest.mark.parametrize(("additive", "proportional"), [(0.05, 0), (0, 0.02)])
def test_noise_is_estimated_without_a_model(dataset, additive, proportional):
    times = np.linspace(0, 5, 280)
    clean = np.exp(times)[:, None]
    scale = np.hypot(additive, proportional * clean)
    noisy = clean + scale * np.random.default_rng(0).standard_normal(clean.shape)
    noise = noise_from_differences(Series.of(dataset(times, noisy)))
    assert np.sqrt(noise.variance(clean)) == pytest.approx(scale, rel=0.35)


def test_smoothing_comes_closer_to_the_truth(dataset):
    times, clean = wave(250)
    series = Series.of(dataset(times, clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)))
    path = smooth(series, noise_from_differences(series))
    assert np.std(path.rows - clean) < 0.05
    assert np.std(path.rates[:, -1, 0] - np.cos(times[1:])) < 0.15


def test_a_long_noisy_record_is_averaged(dataset):
    times, clean = wave(50_000)
    series = Series.of(dataset(times, clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)))
    assert len(series.times) <= 300
    assert series.left_out == 0
    assert np.nanstd(series.measured[:, 0] - 2 - np.sin(series.times)) < 0.012


@pytest.mark.parametrize(("rows", "periods"), [(50_000, 3), (1200, 60), (20_000, 200)])
def test_a_long_exact_record_stays_exact(dataset, rows, periods):
    series = Series.of(dataset(*wave(rows, periods)))
    seen = series.seen[:, 0]
    assert series.measured[seen, 0] == pytest.approx(2 + np.sin(series.times[seen]), abs=1e-12)
    assert seen.sum() > 5 * periods


@pytest.mark.parametrize("seed", range(8))
def test_wild_values_are_found_and_no_others(seed):
    rng = np.random.default_rng(seed)
    times, clean = wave(200)
    states = clean * (1 + 0.01 * rng.standard_normal(clean.shape))
    wild = 10 + 45 * np.arange(4) + rng.integers(20, size=4)
    states[wild] += rng.choice([-1, 1], (4, 1))
    assert list(np.flatnonzero(outliers(times, states))) == list(wild)


@pytest.mark.parametrize(
    "signal", [lambda t: np.exp(-30 * t), lambda t: 1.0 * (t > 5), lambda t: np.round(t / 3) / 3]
)
def test_transients_steps_and_coarse_readings_are_not_outliers(signal):
    times = np.linspace(0, 10, 150)
    assert not outliers(times, signal(times)[:, None]).any()


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_effective_sample_size_of_an_autoregression(memory):
    shocks, errors = np.random.default_rng(0).standard_normal(20_000), [0.0]
    for shock in shocks:
        errors.append(memory * errors[-1] + shock)
    expected = (1 - memory) / (1 + memory)
    assert independent_share(np.array(errors)) == pytest.approx(expected, rel=0.2)
