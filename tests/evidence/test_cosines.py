import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.fft import dct

from quantbag.evidence.cosines import slowest_cosines


@given(st.integers(3, 6000), st.floats(0, 1))
@example(4821, 0.025)
@example(100_003, 0.01)
def test_the_slowest_cosines_are_scipys(n, share):
    values = np.random.default_rng(n).standard_t(3, n)
    count = max(int(share * (n - 1)), 1)
    whole = dct(values, norm="ortho")
    np.testing.assert_allclose(slowest_cosines(values, count), whole[1 : count + 1], atol=1e-12)
