import statistics
from fractions import Fraction

import pytest
from gates.gate_tables import PAIR, arms, judged, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
floats = st.floats(-1e150, 1e150)
hundredths = st.integers(0, 20_000)


@quick
@given(st.lists(floats | st.integers(-(2**70), 2**70), min_size=2, max_size=12))
def test_reducers_match_exact_fractions(values):
    exact = [Fraction(repr(value)) for value in values]
    references = {"sum": sum, "mean": statistics.mean, "median": statistics.median}
    for name, reference in (references | {"min": min, "max": max, "std": statistics.stdev}).items():
        value = judged(seeds(*values), f"{name}(cells().x) > 0")["value"]
        assert float(value) == pytest.approx(float(reference(exact)), rel=1e-15, abs=1e-320)


@quick
@given(st.lists(st.tuples(hundredths, hundredths), min_size=2, max_size=9), st.integers(-1, 1))
def test_a_difference_of_means_meets_its_threshold_as_fractions_do(pairs, nudge):
    a, b = map(list, zip(*pairs, strict=True))
    a[0] += sum(b) - sum(a) + 735 * len(a) + nudge
    table = arms([x / 100 for x in a], [x / 100 for x in b])
    assert judged(table, "mean(a.x) - mean(b.x) >= 7.35", PAIR)["passed"] == (nudge >= 0)
    assert judged(table, "mean(a.x) - mean(b.x) <= 7.35", PAIR)["passed"] == (nudge <= 0)


@quick
@given(
    st.lists(hundredths, min_size=2, max_size=40).filter(lambda values: len(set(values)) > 1),
    st.sampled_from([0.5, 0.8, 0.95, 0.999]),
)
def test_bounds_match_scipy(values, level):
    from scipy import stats

    values = [value / 100 for value in values]
    cases = [
        ("lower_bound", 1, "greater", 0),
        ("upper_bound", 1, "less", 1),
        ("lower_bound", 2, "two-sided", 0),
        ("upper_bound", 2, "two-sided", 1),
    ]
    for name, sides, alternative, end in cases:
        interval = stats.ttest_1samp(values, 0, alternative=alternative).confidence_interval(level)
        result = judged(seeds(*values), f"{name}(cells().x, {level}, sides={sides}) > 0")
        assert result["value"] == pytest.approx(interval[end], rel=1e-10, abs=1e-7)


def test_the_quantile_is_rounded_to_twelve_digits():
    assert judged(seeds(-1, 1), "upper_bound(cells().x, 0.95) == 6.31375151468")["passed"]
