import numpy as np
import pytest

from tapereader.auction.calibration import Calibration, Errors, Groups

STOCKS = ["calm", "wild", "usual", "other"]


def errors_of(days, random, widths=(1, 1, 1, 1), skewed=False):
    """Each stock's day has one error, which its 30 rows share but for a little noise."""
    day, stock, _ = np.meshgrid(days, range(4), range(30), indexing="ij")
    shape = (len(days), 4, 1)
    shared = random.exponential(size=shape) if skewed else random.normal(size=shape)
    shared -= np.log(2) if skewed else 0
    values = (shared + 0.05 * random.normal(size=day.shape)) * np.take(widths, stock)
    zeros = np.zeros(day.size, int)
    return Errors(values.ravel(), day.ravel(), Groups(zeros, zeros, stock.ravel(), STOCKS))


def shares_below_q10(calibration, errors):
    low = calibration.shape_at(0.1)[0] * calibration.factors(errors.groups)[0]
    return np.array([(errors.values < low)[errors.groups.stock == at].mean() for at in range(4)])


def test_skewed_errors_get_a_short_low_side_and_a_long_high_side():
    errors = errors_of(range(2000), np.random.default_rng(0), skewed=True)
    calibration = Calibration.blank().having_seen(errors, symmetric=False)
    # The exponential's quantiles, less its median.
    assert calibration.shape_at(0.1)[0] == pytest.approx(-np.log(0.9) - np.log(2), abs=0.04)
    assert calibration.shape_at(0.9)[0] == pytest.approx(np.log(10) - np.log(2), abs=0.08)
    assert calibration.shape_at(0.5)[0] == 0


def test_a_wild_stock_gets_its_own_quantiles_and_a_new_stock_the_common_ones():
    random, widths = np.random.default_rng(0), (0.6, 2, 1, 1)
    calibration = Calibration.blank().having_seen(errors_of(range(400), random, widths), True)
    shares = shares_below_q10(calibration, errors_of(range(2000), random, widths))
    # With one quantile for all, a quarter of the wild stock's errors would be below it.
    assert shares[1] < 0.14 and shares[0] > 0.03
    zero = np.zeros(1, int)
    new = calibration.factors(Groups(zero, zero, zero, ["new"]))
    np.testing.assert_allclose(new[:, 0], np.exp(calibration.by_band[0, 0]))


def test_a_day_at_a_time_follows_a_stock_that_turns_wild_and_narrows_no_other():
    random, widths = np.random.default_rng(0), (1, 3, 1, 1)
    calibration = Calibration.blank().having_seen(errors_of(range(60), random), True)
    shares = []
    for day in range(60, 460):
        errors = errors_of([day], random, widths)
        shares.append(shares_below_q10(calibration, errors))
        calibration = calibration.having_seen(errors, True)
    assert np.mean(shares[60:], axis=0) == pytest.approx([0.1] * 4, abs=0.025)


def test_errors_of_zero_give_an_interval_that_can_be_stored():
    errors = errors_of(range(300), np.random.default_rng(0), widths=(0, 0, 0, 0))
    calibration = Calibration.blank()
    for _ in range(10):
        calibration = calibration.having_seen(errors, False)
    restored = Calibration.from_stored(calibration.to_stored())
    assert restored.shape_at(0.9)[0] == pytest.approx(0, abs=1e-3)
    np.testing.assert_array_equal(restored.by_stock, calibration.by_stock)
