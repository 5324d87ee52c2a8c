"""The effects' statistics against a naive version, their bounds, and their use in batches."""

import datetime as dt

import numpy as np
import pytest

from streamrbf.core import calendar
from streamrbf.core.calendar import CATEGORY, DAY_SINE, NUMBER, WEEKEND
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Scale
from streamrbf.learners.effects import batch, slots, terms
from streamrbf.learners.effects.encoding import HAS_GAPS, Encoding, fill_inputs, look_up
from streamrbf.learners.effects.selection import pairs_of
from streamrbf.numerics.compile.jit import entry_point
from tests.naive import effects as naive

EPOCH = dt.datetime(1970, 1, 1)


@entry_point
def ask(keys, row, targets, base, inputs):
    look_up(keys, row, targets)
    fill_inputs(keys, targets, 0, base, inputs)


def scale(n_targets=1, mean=0.0, deviation=1.0):
    targets = Scale(columns=n_targets)
    targets.count, targets.mean, targets.variance = 100, mean, deviation**2
    return targets


def keys_of(roles, n_targets=1, budget=2**22, salts=None, n_codes=0):
    cells = list(map(terms.Cell, roles, salts or range(0, 10**6, 1000)))
    return terms.widened(terms.new_encoding(n_codes=n_codes), cells, n_targets, budget)


def rows_of(x, y):
    return Rows(np.array(x, float), np.reshape(y, (len(x), -1)).astype(float), np.ones(len(x)))


def taught(keys, x, y):
    rows = rows_of(x, y)
    return batch.learn_rows(keys, scale(rows.y.shape[1]), rows, np.zeros(rows.y.shape))[0]


def read(keys, x):
    return batch.read_rows(keys, scale(len(keys.last_label)), np.array(x, float))


def test_features_effects_and_inputs_match_the_equations():
    random = np.random.default_rng(0)
    keys, targets = keys_of([DAY_SINE, WEEKEND, CATEGORY, CATEGORY]), scale(1, 5.0, 2.0)
    keys.main[3:5, 1] = calendar.MONTH_END  # none of these days is one
    keys.gaps[:], keys.trial.limit, keys.trial.due = HAS_GAPS, 0, 0
    reference = naive.Effects(2, 5.0, 2.0)
    for _ in range(400):
        when = dt.datetime(2024, 5, 3) + dt.timedelta(random.integers(7).item(), 3600 * (_ % 3))
        a, b = random.integers(3).item(), random.integers(30).item() or None
        y, estimate = 4 + a + when.hour * (a == 1) + random.standard_t(3), random.normal(5)
        row = np.array([(when - EPOCH).total_seconds()] * 2 + [a, b], float)
        inputs = np.zeros(keys.n_inputs)
        ask(keys, row, targets, 4.5, inputs)
        np.testing.assert_allclose(inputs, reference.inputs((when, a, b), 4.5), atol=1e-9)
        sums = keys.additive.sums[0]
        np.testing.assert_allclose(sums, reference.sums((when, a, b)), atol=1e-9)
        means = reference.category_means((when, a, b))
        np.testing.assert_allclose(keys.features[2:], means, atol=1e-9)
        keys = batch.learn_rows(keys, targets, rows_of([row], y), np.array([[estimate]]))[0]
        reference.learn((when, a, b), y, estimate)


@pytest.mark.parametrize("when", [dt.datetime(1969, 12, 28, 18), dt.datetime(2024, 5, 3, 6)])
def test_calendar_features(when):
    roles = [calendar.TREND, DAY_SINE, calendar.DAY_COSINE, WEEKEND, calendar.YEAR_COSINE]
    seconds, angle = (when - EPOCH).total_seconds(), when.hour * np.pi / 12
    features = read(keys_of(roles), [[seconds] * 5, [np.nan] * 5])[0]
    expected = [seconds, np.sin(angle), np.cos(angle), when.weekday() >= 5]
    np.testing.assert_allclose(features[0, :4], expected, atol=1e-9)
    season = np.cos(2 * np.pi * when.timetuple().tm_yday / 365.25)
    assert features[0, 4] == pytest.approx(season, abs=0.02)
    assert np.isnan(features[1]).all()


def test_unseen_seasons_are_not_followed_whatever_one_stray_date_says():
    days = np.r_[0:50, -20_000, 50:101][:, None] * [86400, 86400]
    keys = taught(keys_of([calendar.TREND, calendar.YEAR_SINE]), days, np.zeros(102))
    last, later = read(keys, [days[-1], 3 * days[-1]])[0]
    assert later[1] == last[1]
    keys = taught(keys, 4 * days, np.zeros(102))
    assert read(keys, [3 * days[-1]])[0][0, 1] == pytest.approx(np.sin(600 * np.pi / 365.2425))


@entry_point
def group(grouping, seconds):
    return calendar.group(grouping, seconds)


def test_days_of_the_month_are_those_of_the_gregorian_calendar():
    starts = dt.datetime(1899, 12, 1, 23), dt.datetime(1969, 6, 1), dt.datetime(1999, 1, 1, 5)
    for when in (start + dt.timedelta(days) for start in starts for days in range(900)):
        seconds, is_last = (when - EPOCH).total_seconds(), (when + dt.timedelta(1)).day == 1
        assert group(calendar.MONTH_DAY, seconds) == when.day
        assert group(calendar.MONTH_END, seconds) == is_last


def test_room_goes_to_the_pair_the_slope_and_the_recent_labels_that_gain():
    random = np.random.default_rng(0)
    x = np.c_[random.integers(6, size=(3000, 12)), random.normal(size=(3000, 5))]
    a, b, c, d = x[:, 8:12].T.astype(int)
    wander = 0.3 * random.normal(size=(3000, 6)).cumsum(axis=0)[np.arange(3000), d]
    y = 3 * random.normal(size=(6, 6))[a, b] + (c - 2.5) * x[:, 16] + wander
    keys = keys_of([CATEGORY] * 12 + [NUMBER] * 5)
    keys.scale.live[:] = keys.scale.variance[:] = 1
    wanted = {(8, 9, False), (10, 16, True)}
    assert not wanted & set(pairs_of(keys)) and 11 not in keys.tracked[:, 0]
    keys = taught(keys, x, y)
    assert wanted <= set(pairs_of(keys)) and 11 in keys.tracked[:, 0]
    assert wanted <= set(pairs_of(terms.pooled([keys])))


def test_each_category_s_slope_is_that_of_least_squares():
    random = np.random.default_rng(0)
    category, x = random.integers(3, size=6000), random.normal(size=6000)
    y = (category - 1) * x + random.normal(size=6000)
    keys = keys_of([CATEGORY, NUMBER])
    keys.scale.live[:] = keys.scale.variance[:] = 1
    keys = taught(keys, np.column_stack([category, x]), y)
    for own in range(3):
        line = np.polyfit(x[category == own], y[category == own], 1)
        effects = read(keys, [[own, -1], [own, 1]])[1]
        np.testing.assert_allclose(effects[:, 0], np.polyval(line, [-1, 1]), atol=0.07)


def test_useful_values_outlast_their_idle_pairs():
    random = np.random.default_rng(0)
    x = random.integers([2000, 50], size=(30_000, 2))
    keys = taught(keys_of([CATEGORY] * 2, budget=4000 * 128), x, np.sin(x[:, 0]))
    features = read(keys, np.column_stack([np.arange(2000), np.zeros(2000)]))[0]
    assert np.std(features[:, 0] - np.sin(np.arange(2000))) < 0.15


def test_fifty_thousand_values_are_learned_and_an_unseen_one_is_average():
    random = np.random.default_rng(0)
    truth, x = random.normal(size=50_000), random.integers(50_000, size=(300_000, 1))
    keys = keys_of([CATEGORY], budget=12 * 2**20)
    assert keys.nbytes < 20_000
    keys = taught(keys, x, truth[x] + 0.3 * random.normal(size=x.shape))
    features, effects = read(keys, np.arange(50_001)[:, None])
    assert np.std(effects[:-1, 0] - truth) < 0.25
    assert features[-1] == effects[-1] == 0


def test_ids_give_way_to_values_that_repeat_and_stay_within_the_budget():
    x = np.column_stack([np.arange(40_000) % 200, np.arange(40_000)])
    keys = taught(keys_of([CATEGORY] * 2, budget=100_000), x, x[:, 0] % 2)
    assert 90_000 < keys.table.nbytes + keys.recent.most_bytes + keys.trial.nbytes < 101_000
    effects = read(keys, np.add(x[:200], [0, 10**6]))[1]
    np.testing.assert_allclose(effects[:, 0], x[:200, 0] % 2, atol=0.1)


def test_stale_values_give_way_to_new_ones():
    old = np.arange(4000)[:, None] % 500
    keys = taught(keys_of([CATEGORY], budget=20_000), old, np.ones(4000))
    keys.table.clock += 10**6
    new = 1000 + old % 100
    assert (read(taught(keys, new, np.ones(4000)), new[:100])[1] > 0.9).all()


def test_a_column_of_noise_is_shrunk_away():
    random = np.random.default_rng(0)
    x = random.integers(500, size=(20_000, 2))
    keys = taught(keys_of([CATEGORY] * 2), x, np.sin(x[:, 0]) + random.normal(size=20_000))
    useful, idle = keys.additive.prior[:2, slots.RESIDUAL]
    assert useful < 5 < 200 < idle


def test_small_whole_numbers_get_effects_until_another_value_comes():
    x = np.column_stack([np.arange(600) % 6, np.arange(600) / 7, np.arange(600), np.ones(600)])
    keys = taught(keys_of([NUMBER] * 4), x[:, [0, 1, 3, 3]], x[:, 0] == 2)
    assert keys.main.tolist() == [[0, calendar.VALUE]]
    features, effects = read(keys, x[:6])
    np.testing.assert_array_equal(features, x[:6])
    np.testing.assert_allclose(effects[:, 0], x[:6, 0] == 2, atol=0.1)
    assert not read(taught(keys, [[0.5] * 4], [0]), x[:6])[1].any()


def test_many_columns_and_targets_are_bounded():
    random = np.random.default_rng(0)
    x = random.integers(200, size=(300, 60))
    keys = taught(keys_of([CATEGORY] * 60, 200, budget=2**21), x, np.eye(200)[x[:, 0]])
    assert (len(keys.pair), keys.n_inputs) == (2, 20)
    assert keys.table.nbytes < 2**21 + 200


def test_columns_and_targets_join_without_loss():
    x = np.arange(900)[:, None] % [3, 5]
    keys = taught(keys_of([CATEGORY] * 2), x, x[:, 0] * x[:, 1])
    before = read(keys, x[:15])[1]
    keys = terms.widened(keys, [terms.Cell(CATEGORY, 7)], 2, 2**22)
    after = read(keys, np.column_stack([x[:15], np.ones(15)]))[1]
    np.testing.assert_array_equal(after, np.column_stack([before, np.zeros(15)]))


def test_resuming_is_bit_for_bit():
    random = np.random.default_rng(0)
    x, y = random.integers([4, 3000, 5], size=(4000, 3)), random.normal(size=4000)
    roles = [CATEGORY, CATEGORY, NUMBER]
    whole = taught(keys_of(roles, budget=50_000), x, y)
    stored = taught(keys_of(roles, budget=50_000), x[:200], y[:200]).to_arrays()
    resumed = taught(Encoding.from_arrays(stored, {}), x[200:], y[200:])
    np.testing.assert_equal(resumed.to_arrays(), whole.to_arrays())


@pytest.mark.parametrize("name", ["main", "pair", "tracked"])
@pytest.mark.parametrize("value", [-1, 99])
def test_a_damaged_index_is_refused(name, value):
    stored = keys_of([CATEGORY] * 2).to_arrays()
    stored[name][0, 0] = value
    with pytest.raises(ValueError, match="not there"):
        Encoding.from_arrays(stored, {})


def test_the_first_categories_keep_codes_that_shards_agree_on_and_later_ones_have_means():
    x, y = np.arange(600)[:, None] % 6, np.arange(600) % 2
    blank = keys_of([CATEGORY], n_codes=4)
    codes = read(blank, x[:4])[0]
    assert len(np.unique(codes)) == 4
    features = read(taught(blank.copy(), x, y), x[:6])[0]
    np.testing.assert_array_equal(features[:4], codes)
    np.testing.assert_array_equal(features[4:], read(taught(keys_of([CATEGORY]), x, y), x[4:6])[0])
    shards = [taught(blank.copy(), x[rows], y[rows]) for rows in ([0, 1, 4], [0, 2, 3], [0, 3, 5])]
    np.testing.assert_array_equal(read(terms.pooled(shards), x[:4])[0], codes)


def test_the_features_for_a_fit_leak_no_label():
    random = np.random.default_rng(0)
    x = random.integers([2000, 20], size=(6000, 2))
    y = np.sin(x[:, 1]) + random.normal(size=6000)
    rows = rows_of(x, y)
    features = batch.learn_means(keys_of([CATEGORY] * 2), scale(), rows)[1]
    idle, useful = np.corrcoef(features.T, rows.y.T)[-1, :2]
    assert abs(idle) < 0.05 < 0.5 < useful


def test_pooled_shards_know_what_each_did_whatever_the_order_of_columns():
    x = np.arange(3000)[:, None] % [20, 7]
    y, is_first = np.sin(x[:, 0]) + (x[:, 1] == 3), x[:, 0] < 8
    roles, salts = [CATEGORY, NUMBER], [100, 200]
    shards = [
        taught(keys_of(roles, salts=salts), x[is_first], y[is_first]),
        taught(keys_of(roles[::-1], salts=salts[::-1]), x[~is_first, ::-1], y[~is_first]),
    ]
    features, effects = read(terms.pooled(shards), x)
    whole = read(taught(keys_of(roles, salts=salts), x, y), x)[0]
    np.testing.assert_allclose(features, whole, atol=1e-12)
    assert np.std(effects[:, 0] - y) < 0.15
