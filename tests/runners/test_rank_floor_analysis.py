"""The batched analysis against the method written out literally, one fit and draw at a time."""

from statistics import multimode

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from ledger import Cell
from ledger.runners.rank_floor import main, pls, population, trajectories
from ledger.runners.rank_floor.design import COHORT, GROUP, STAGE, Unit
from ledger.runners.rank_floor.folds import nested_folds
from ledger.runners.rank_floor.generator import simulate
from ledger.runners.rank_floor.selection import CrossValidation, cross_validate, mean_auroc

PARAMS = {
    "strength": 0.1,
    "mode": "shape",
    "effect": 0.5,
    "permutations": 49,
    "base_seed": 1,
    "replicate": 0,
}
EVERY_ROW = np.ones(80, dtype=bool)


def nipals_weights(x, y):
    u, previous = y[:, 0], None
    for _ in range(1000):
        w = x.T @ u
        w /= np.linalg.norm(w)
        if previous is not None and (w - previous) @ (w - previous) < 1e-6:
            break
        u, previous = y @ (y.T @ (x @ w)), w
    return w


def nipals(data, training, rank=19):
    """Every row's scores, and its prediction at each rank."""

    def scaled(table):
        spread = table[training].std(axis=0, ddof=1)
        return (table - table[training].mean(axis=0)) / np.where(spread == 0, 1, spread)

    x, y = scaled(data), scaled(np.eye(3)[STAGE])[training]
    scores, terms = [], []
    for _ in range(rank):
        seen = x[training]
        t = x @ nipals_weights(seen, y)
        p, q = (table.T @ t[training] / (t[training] @ t[training]) for table in (seen, y))
        x, y = x - np.outer(t, p), y - np.outer(t[training], q)
        scores.append(t)
        terms.append(np.outer(t, q))
    return np.transpose(scores), np.cumsum(terms, axis=0)


def auroc(prediction, stages):
    gaps = [
        np.subtract.outer(prediction[stages == s, s], prediction[stages != s, s]) for s in range(3)
    ]
    return sum(np.sign(gap).mean() / 2 + 0.5 for gap in gaps) / 3


def statistics(scores):
    a, b = np.array([scores[cohort == COHORT].mean(axis=0) for cohort in range(6)]).reshape(
        2, 3, -1
    )
    lengths = [np.linalg.norm(np.diff(means, axis=0), axis=1).sum() for means in (a, b)]
    nets = [(means[2] - means[0]) / np.linalg.norm(means[2] - means[0]) for means in (a, b)]
    s_a, s_b = ((m - m.mean(axis=0)) / np.linalg.norm(m - m.mean(axis=0)) for m in (a, b))
    return [
        abs(lengths[0] - lengths[1]),
        np.degrees(np.arccos(np.clip(nets[0] @ nets[1], -1, 1))),
        np.linalg.norm(s_a - s_b @ orthogonal_procrustes(s_b, s_a)[0]),
    ]


def null_draws(scores, seed, permutations):
    model = np.column_stack([np.ones(80), GROUP, STAGE == 1, STAGE == 2])
    fitted = model @ np.linalg.solve(model.T @ model, model.T @ scores)
    rng = np.random.default_rng(seed)
    shuffled = (fitted + (scores - fitted)[rng.permutation(80)] for _ in range(permutations))
    return np.array([statistics(table) for table in shuffled])


def fast_statistics(scores, seed=0, permutations=0):
    orders = trajectories.draw_orders(seed, permutations)
    return trajectories.compare(trajectories.permuted_means(scores, orders))


@pytest.mark.parametrize(("replicate", "arms_agree"), [(0, True), (5, False)])
def test_a_whole_unit_equals_the_literal_method(replicate, arms_agree):
    params = {**PARAMS, "replicate": replicate}
    unit, folds = Unit.parse(params), nested_folds()
    data = simulate(unit, population.stand_in())
    table = np.array(
        [
            [auroc(prediction[rows], STAGE[rows]) for prediction in nipals(data, training)[1]]
            for training, rows in zip(folds.training, folds.held_out, strict=True)
        ]
    ).reshape(20, 4, 19)
    inner, outer = table[:, :3], table[:, 3]
    assert cross_validate(data).inner_auroc.reshape(inner.shape) == pytest.approx(inner, abs=1e-12)

    result = main(Cell(params))
    assert (result["floor_1"]["rank"] == result["floor_2"]["rank"]) == arms_agree
    for floor in (1, 2):
        choices = [
            max(range(floor, 20), key=lambda rank, means=means: round(means[rank - 1], 10))
            for means in inner.mean(axis=1)
        ]
        rank = min(multimode(min(multimode(choices[at : at + 4])) for at in range(0, 20, 4)))
        scores = nipals(data, EVERY_ROW, rank)[0]
        observed, null = statistics(scores), null_draws(scores, unit.seed("rrpp"), 49)
        p_values = (1 + (null >= observed).sum(axis=0)) / 50
        assert result[f"floor_{floor}"] == pytest.approx(
            {
                "rank": rank,
                "cv_auroc": outer[range(20), np.subtract(choices, 1)].mean(),
                **dict(zip(["delta", "angle", "shape"], observed, strict=True)),
                **dict(zip(["p_delta", "p_angle", "p_shape"], p_values, strict=True)),
                "angle_null_sd": null[:, 1].std(ddof=1),
                "angle_null_q95": np.quantile(null[:, 1], 0.95),
            },
            abs=1e-8,
        )


@pytest.mark.parametrize("case", ["no signal", "strong signal", "white noise", "constant columns"])
def test_batched_fits_equal_nipals(case):
    strength = 5 if case == "strong signal" else 0
    data = simulate(Unit.parse({**PARAMS, "strength": strength}), population.stand_in())
    if case == "white noise":
        data = np.random.default_rng(0).standard_normal(data.shape)
    if case == "constant columns":
        data[:, :2] = 13.5
        data[nested_folds().held_out[0], 0] = 2
    training = np.vstack([nested_folds().training[[0, 3]], EVERY_ROW])
    fits = pls.fit(data, pls.Targets.of(training), 19)
    for rows, scores, loadings in zip(training, fits.scores, fits.loadings, strict=True):
        expected, predictions = nipals(data, rows)
        signs = np.sign((scores.T * expected).sum(axis=0))
        np.testing.assert_allclose(scores.T * signs, expected, atol=1e-6)
        np.testing.assert_allclose(scores.T @ loadings, predictions[-1], atol=1e-8)


def test_the_closed_form_stops_on_the_same_pass_as_the_iteration():
    rng = np.random.default_rng(0)
    ratios = [0, 1, 0.9979, 0.9985, *rng.random(60), *(1 - 10 ** rng.uniform(-3, -1, 40))]
    turns = [0, 1e-5, np.pi / 2 - 1e-5, *rng.uniform(-np.pi, np.pi, 3)]
    for ratio in ratios:
        for turn in turns:
            cos, sin = np.cos(turn), np.sin(turn)
            y = np.diag([3, 3 * np.sqrt(ratio)]) @ [[cos, sin], [-sin, cos]]
            mixture = pls.nipals_mixture((y.T @ y)[None])[0]
            weights = nipals_weights(np.eye(2), y)
            assert min(np.abs(y @ mixture - sign * weights).max() for sign in (1, -1)) < 1e-7


def test_folds_are_stratified_and_nested():
    folds = nested_folds()
    assert (STAGE[folds.held_out] == np.repeat([0, 1, 2], [5, 5, 10])).all()
    held_out = np.eye(80, dtype=int)[folds.held_out].sum(axis=1).reshape(5, 4, 4, 80)
    training = folds.training.reshape(5, 4, 4, 80)
    assert (held_out[:, :, 3].sum(axis=1) == 1).all()
    assert (held_out.sum(axis=2) == 1).all()
    assert (training[:, :, 3] + held_out[:, :, 3] == 1).all()
    assert (training[:, :, :3] + held_out[:, :, :3] == training[:, :, 3:]).all()
    assert len({test.tobytes() for test in held_out[:, :, 3].reshape(20, 80)}) == 20


def test_the_last_folds_are_those_of_scikit_learn():
    # From 1.8.0: RepeatedStratifiedKFold(4 splits, 5 repeats, seed 1203), then StratifiedKFold(3).
    outer = [6, 7, 8, 11, 14, 26, 39, 40, 41, 42, 43, 44, 52, 53, 61, 62, 66, 71, 73, 75]
    inner = [48, 51, 54, 55, 56, 57, 60, 63, 64, 65, 67, 68, 69, 70, 72, 74, 76, 77, 78, 79]
    assert np.sort(nested_folds().held_out[-2:]).tolist() == [inner, outer]


def test_tied_predictions_count_half():
    stages = np.repeat([0, 1, 2], [5, 5, 10])
    predictions = np.random.default_rng(0).integers(3, size=(3, 20, 8)).astype(float)
    expected = [auroc(prediction, stages) for prediction in predictions.T]
    assert mean_auroc(predictions, stages) == pytest.approx(expected)


def validation_preferring(ranks):
    inner = np.eye(19)[np.subtract(ranks, 1)][:, :, None].repeat(3, axis=2)
    return CrossValidation(inner, np.zeros((5, 4, 19)), np.empty((80, 19)))


def test_the_rank_is_a_mode_of_modes_and_ties_go_down():
    # Pooled, 7 would win with 14 of the 20 choices.
    choices = [[3, 3, 7, 7]] * 3 + [[7] * 4] * 2
    assert validation_preferring(choices).select(1)[0] == 3


def test_the_floor_restricts_the_choice_and_rounding_breaks_no_tie():
    validation = validation_preferring([[1] * 4] * 5)
    validation.inner_auroc[..., 4] = 0.6
    validation.inner_auroc[..., 8] = 0.6 + 1e-15
    assert [validation.select(floor)[0] for floor in (1, 2)] == [1, 5]


@pytest.mark.parametrize("rank", [1, 2, 3, 19])
def test_permuted_statistics_equal_the_literal_ones(rank):
    scores = np.random.default_rng(rank).standard_normal((80, rank))
    expected = np.vstack([statistics(scores), null_draws(scores, 7, 30)])
    values = fast_statistics(scores, 7, 30)
    np.testing.assert_allclose(values.T, expected, atol=1e-8)
    if rank == 1:
        assert set(values[1]) == {0, 180}


def test_a_path_that_returns_to_its_start_has_no_angle():
    means = np.random.default_rng(0).standard_normal((2, 3, 2, 5))
    means[0, 2, :, 0] = means[0, 0, :, 0]
    summary = trajectories.summarise(trajectories.compare(means))
    assert [name for name, value in summary.items() if value is None] == ["angle", "p_angle"]


def test_an_equal_draw_counts_as_exceeding_and_an_undefined_one_does_not():
    summary = trajectories.summarise(np.tile([2, 2, 3, 1, np.nan], (3, 1)))
    assert summary["p_angle"] == 3 / 5
    assert summary["angle_null_sd"] == 1
