import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.ensembles.resampling import member_seeds, out_of_bag, plan_sampling, row_counts

SCHEMES = ["iid", "moving_block", "stationary"]


def samples(n_members, n_rows, **options):
    plan = plan_sampling(n_rows, **options)
    return np.array([row_counts(plan, seed) for seed in member_seeds(0, n_members)])


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("resampling", SCHEMES)
@given(n_rows=st.integers(1, 200), share=st.floats(0.01, 1))
def test_a_sample_has_the_size_asked(resampling, replace, n_rows, share):
    counts = samples(5, n_rows, resampling=resampling, replace=replace, max_samples=share)
    assert (counts.sum(axis=1) == max(int(share * n_rows), 1)).all()
    assert replace or counts.max() == 1


def test_the_bootstrap_is_multinomial():
    counts = samples(400, 1000)
    np.testing.assert_allclose(
        np.bincount(counts.ravel())[:4] / counts.size, np.exp(-1) / [1, 1, 2, 6], atol=0.003
    )
    assert abs(np.corrcoef(counts[:-1].ravel(), counts[1:].ravel())[0, 1]) < 0.01


def test_weighted_draws_follow_the_weights():
    chances = np.array([0, 0.001, 0.049, 0.1, 0.15, 0.7])
    counts = samples(1, 6, probabilities=chances * 3, max_samples=10**6)[0]
    assert (abs(counts - 1e6 * chances) <= 4 * np.sqrt(1e6 * chances)).all()


@pytest.mark.parametrize(
    ("resampling", "replace"),
    [("stationary", True), ("stationary", False), ("moving_block", False), ("iid", False)],
)
def test_no_row_is_favoured(resampling, replace):
    counts = samples(4000, 50, resampling=resampling, replace=replace, max_samples=0.4)
    np.testing.assert_allclose(counts.mean(axis=0), 0.4, atol=0.04)


def test_block_lengths():
    for counts in samples(20, 100, resampling="moving_block", block_length=10, max_samples=10):
        assert np.ptp(np.flatnonzero(counts)) == 9
    sparse = samples(20, 200_000, resampling="stationary", block_length=10, max_samples=2000)
    edges = np.flatnonzero(np.diff(np.pad(sparse > 0, ((0, 0), (1, 1))).ravel()))
    lengths = edges[1::2] - edges[::2]
    assert (lengths.mean(), lengths.std()) == pytest.approx(
        (10, np.sqrt(90)), rel=0.07
    )  # geometric


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("resampling", SCHEMES[1:])
def test_blocks_take_whole_dates(resampling, replace):
    dates = np.repeat(np.arange(40) * 3, np.arange(40) % 4 + 1)
    counts = samples(
        20, len(dates), resampling=resampling, replace=replace, max_samples=0.5, groups=dates
    )
    assert (np.diff(counts)[:, np.diff(dates) == 0] == 0).all()


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 0, 0, 2])), min_size=1),
    st.integers(1, 5),
)
def test_out_of_bag_rows_overlap_no_drawn_label(rows, span):
    gaps, counts = np.array(rows).T
    groups = gaps.cumsum()
    expected = ~(abs(groups[:, None] - groups[counts > 0]) < span).any(axis=1)
    np.testing.assert_array_equal(
        out_of_bag(plan_sampling(len(rows), groups=groups), counts, span), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resampling": "block"}, "resampling must be one of"),
        ({"block_length": 3}, "needs resampling="),
        ({"resampling": "stationary", "block_length": 0}, "at least 1"),
        ({"resampling": "moving_block", "block_length": 5}, "more than the 4 groups"),
        ({"max_samples": 5, "replace": False}, "1 to 4 rows"),
        ({"max_samples": np.nan}, "max_samples"),
        ({"groups": [0, 2, 1, 3]}, "falls at row 2"),
        ({"groups": [0, 1]}, "4 integers"),
        ({"probabilities": np.zeros(4)}, "not all zero"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        plan_sampling(4, **options)
