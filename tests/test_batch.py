import pickle

from hypothesis import given
from hypothesis import strategies as st

from shardline.ledger import Row
from shardline.transforms.batch import Batch
from shardline.transforms.holders import FILES
from shardline.transforms.reference import Form, Reference, Stored

FORM = Form("source")
stored_labels = st.none() | st.integers(-1, 9) | st.tuples(st.integers(0, 9)) | st.just(2.0)
stored = st.builds(
    lambda key, label: Stored("train", "a", 7, Row(key, "", None, 1, "f", "c", label, "", 9)),
    st.text(),
    stored_labels,
)
references = st.builds(
    lambda key, label, place, earlier: Reference(
        key, "", label, FORM, FILES, place, 1, "f", stored=earlier
    ),
    st.text(),
    st.none() | st.text() | st.tuples(st.text()) | st.sampled_from([1.5, 0.0, -0.0]),
    st.just("caf\udce9") | st.binary() | st.tuples(st.integers(), st.integers()),
    st.none() | stored,
)


@given(st.lists(references) | st.lists(stored) | st.lists(references | stored | st.text()))
def test_a_batch_survives_the_shuffle(items):
    copy = pickle.loads(pickle.dumps(Batch(items)))
    assert type(copy) is Batch and repr(copy) == repr(items)
    assert len({id(item.form) for item in copy if isinstance(item, Reference)}) <= 1
