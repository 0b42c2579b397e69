"""The robust statistics stay on the device, or move to the CPU as counted fallbacks."""

import os
import warnings

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.tracing import tree
from tests.support.devices import run_on

ON_DEVICE = {
    "nodata": lambda x: lnp.median(x, 0, nodata=3),
    "deviation": lambda x: lnp.median_abs_deviation(x),
    "trim_mean": lambda x: lnp.trim_mean(x, 0.2),
    "iqr": lambda x: lnp.iqr(x, 0),
    "short ranks": lambda x: lnp.rankdata(x, axis=0),
    "unique": lambda x: lnp.unique(x, return_counts=True),
}
ON_CPU = {
    "clipping": lambda x: lnp.sigma_clipped_stats(x, sigma=1.2, axis=0),
    "weights": lambda x: lnp.quantile(x, 0.3, method="inverted_cdf", weights=x),
    "long ranks": lambda x: lnp.rankdata(x),
    "partition": lambda x: lnp.partition(x, 70, None)[70],
    "groups": lambda x: lnp.groupby(x[:, 0].long()).median(x),
    "mode of groups": lambda x: lnp.groupby(x[:, 0]).mode(x[:, 1]),
    "percentile filter": lambda x: lnp.percentile_filter(x, 30, 3, nodata=3),
    "maximum filter": lambda x: lnp.maximum_filter(x, 3),
    "centred window": lambda x: lnp.move_median(x, 4, 1, center=True),
}
QUICK = ["deviation", "short ranks", "clipping", "partition", "mode of groups", "maximum filter"]


@pytest.mark.parametrize("name", [*ON_DEVICE, *ON_CPU] if os.environ.get("EVERY_CASE") else QUICK)
def test_the_answer_is_that_of_the_cpu(any_device, unoptimised, name):
    function = (ON_DEVICE | ON_CPU)[name]
    x = np.random.default_rng(0).integers(1, 9, (9, 20)).astype(np.float32)
    want, before = tree.map_leaves(np.asarray, function(lw.asarray(x))), lw.counters()["fallbacks"]
    with warnings.catch_warnings(action="ignore"):
        got = run_on(any_device, function, x)
    assert (lw.counters()["fallbacks"] > before) == (name in ON_CPU)
    np.testing.assert_allclose(got, want, rtol=1e-6)
