"""The fast decoder of stored bodies gives every value back exactly."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from ledger import canonical
from ledger.store.bodies import body_of

texts = st.text(st.characters(exclude_categories=["Cs"]))
scalars = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | texts


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(texts, scalars | st.lists(scalars)))
@example({"seeds": [2**53 + 1, 2**64 - 1, 2**64, -(2**63) - 1, 3 * 10**19, 1 - 10**4300]})
@example({"floats": [1.0, -0.0, 1e16, 5e-324, 1.7976931348623157e308]})
@example({"artifacts": {"caf\udce9.txt": 1}})
@example({"price": "$5", "text": '{"$float":"nan"}', "loss": float("-inf")})
def test_a_body_reads_back_as_it_was_written(body):
    assert repr(sorted(body_of(canonical.dumps(body)).items())) == repr(sorted(body.items()))
