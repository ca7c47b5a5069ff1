"""The crossover protocol has the study's design, and its gates and selector do their job."""

import math
from dataclasses import replace
from importlib.resources import files

import pytest
import torch

from ledger import gates
from ledger.cell import Cell
from ledger.protocol import planned
from ledger.protocol.cells import expand
from ledger.protocol.load import load
from ledger.runners.crossover import check, rules
from ledger.runners.crossover.rules import bp, dfa, ep, fa, ff, kp, pepita, sdil


@pytest.fixture(scope="module")
def stages():
    return load(files("ledger.protocols") / "crossover.yaml").protocol.stages


@pytest.fixture(scope="module")
def sound(stages):
    return {params["check"]: check(Cell(params)) for params in expand(stages["p0"])}


def tables(stage, metrics_of):
    rows = [
        gates.Row(params, id=str(number), state="ok", metrics=metrics_of(params))
        for number, params in enumerate(expand(stage))
    ]
    return {stage.name: planned.table(stage, rows)}


def failed_checks(stage, sound, rerun=None):
    def metrics_of(params):
        return check(Cell(params)) if params["check"] == rerun else sound[params["check"]]

    judged = gates.judge(planned.rules(stage), tables(stage, metrics_of))
    return [gate["name"] for gate in judged["gates"] if not gate["passed"]]


def test_the_design(stages):
    assert {name: len(list(expand(s))) for name, s in stages.items()} == {
        "p0": 8,
        "p1": 19,
        "p2": 27,
    }
    assert stages["p2"].wall_cap == 48 * 3600
    plans = set()
    for params in [*expand(stages["p1"]), *expand(stages["p2"])]:
        settings = rules.bundled()[params["method"]].settings_type.parse(params | {"rate": 0.1})
        assert not settings.evaluate_test
        if settings.network == "VGG16":
            plans.add((settings.method, settings.epochs, settings.schedule))
    assert plans == {
        *((method, 130, "cosine") for method in ("bp", "fa", "dfa", "kp", "sdil", "dp")),
        *(("pepita", 100, "drops"), ("ff", 40, "constant"), ("ep", 100, "constant")),
    }


def test_p0_passes(stages, sound):
    assert failed_checks(stages["p0"], sound) == []


def then(change):
    """Run the real thing, and spoil its result."""

    def spoil(real):
        def spoilt(*args, **kwargs):
            result = real(*args, **kwargs)
            return change(result, *args) or result

        return spoilt

    return spoil


def instead(function):
    return lambda real: function


def from_the_weight_seed(real):
    def __init__(self, network, settings):
        real(self, network, settings.model_copy(update={"feedback_seed": settings.seed}))

    return __init__


def unscaled_maps(_, rule, *__):
    rule.maps = [direct * direct.shape[1] ** 0.5 for direct in rule.maps]


def first_pass_activity(real):
    seen = []

    def present(self, images):
        seen.append(real(self, images))
        return seen[0][0], *seen[-1][1:]

    return present


def trains_the_first_layer_too(optimiser, rule, _):
    step = optimiser.step
    optimiser.step = lambda gradients: (step(gradients), rule.network.layers[0].weight.mul_(0.999))


def without_feedback_decay(optimiser, rule, _):
    step = optimiser.step
    optimiser.step = lambda gradients: (step(gradients), rule.feedback[1].mul_(1 + 1e-12))


def doubled_reciprocal(lesson, *_):
    return replace(lesson, gradients=[*lesson.gradients[:-1], 2 * lesson.gradients[-1]])


def no_fast_projection(seen, _, __, state, ___):
    return replace(seen, cleaned=seen.cleaned + seen.fast(state))


def slow_fit_on_the_task(self, free, instructions):
    self.slow = {
        index: sdil.fit(free.states[index], self.observe(index, free.states[index], instruction)[0])
        for index, instruction in instructions.items()
    }


BREAKAGES = [
    ("fa_symmetric", bp, "where_active", instead(lambda signal, state: signal)),
    ("fa_independent", fa.RULE, "send_down", instead(bp.RULE.send_down)),
    ("fa_independent", fa.RULE, "__init__", from_the_weight_seed),
    ("dfa_norm", dfa.RULE, "__init__", then(unscaled_maps)),
    ("pepita_readout", pepita.RULE, "present", first_pass_activity),
    ("ff_local", ff, "goodness", instead(lambda state: state.flatten(1).square().sum(1))),
    ("ff_local", ff.RULE, "begin", then(trains_the_first_layer_too)),
    ("ep_readout", ep, "_contrast", lambda real: lambda a, b, beta: real(a, b, beta.abs())),
    ("kp_reciprocal", kp.RULE, "learn", then(doubled_reciprocal)),
    ("kp_reciprocal", kp.RULE, "begin", then(without_feedback_decay)),
    ("sdil_projection", sdil.RULE, "project", then(no_fast_projection)),
    ("sdil_projection", sdil.RULE, "fit_slow", instead(slow_fit_on_the_task)),
    ("sdil_projection", sdil.RULE, "observe", then(lambda seen, *_: (seen[0], seen[0]))),
    ("sdil_projection", sdil.RULE, "send_down", lambda real: lambda *a: real(*a) * 1.001),
    ("fa_symmetric", bp, "output_error", lambda real: lambda *a: real(*a) * torch.nan),
]


@pytest.mark.parametrize(("name", "owner", "attribute", "spoil"), BREAKAGES)
def test_a_broken_rule_fails_its_check(stages, sound, monkeypatch, name, owner, attribute, spoil):
    monkeypatch.setattr(owner, attribute, spoil(getattr(owner, attribute)))
    assert failed_checks(stages["p0"], sound, rerun=name) == [name]


@pytest.mark.parametrize(
    ("accuracies", "losses", "rate"),
    [
        ((40, 50, 45), (1, 2, 1), 0.01),
        ((40, 50, 50), (1, 2, 1), 0.01),
        ((40, 50, 50), (1, math.nan, 2), 0.03),
        ((40, 45, 50), (1, 1, math.nan), 0.03),
        ((None, 10, None), (math.nan, 2, math.nan), 0.01),
        ((20, 30, 40), (math.nan,) * 3, 0.003),
        ((None,) * 3, (math.nan,) * 3, 0.003),
    ],
)
def test_the_selector(stages, accuracies, losses, rate):
    def metrics_of(params):
        if params["method"] == "bp":
            return {"best_accuracy": None, "final_loss": math.nan}
        if params["method"] != "fa":
            return {"best_accuracy": 60 + params["rate"], "final_loss": 1.0}
        place = [0.003, 0.01, 0.03].index(params["rate"])
        return {"best_accuracy": accuracies[place], "final_loss": losses[place]}

    stage = stages["p1"]
    selection = gates.select(planned.rules(stage), tables(stage, metrics_of))["rate"]
    chosen = [gates.chosen_for(selection, {"method": name}) for name in ("fa", "kp", "bp")]
    assert chosen == [rate, 0.03, 0.025]
