"""The names under which learned fields are saved outlive changes to the code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hedgerow as hr
from hedgerow._job import storage

NEWEST = Path(__file__).parent / "states" / str(storage.VERSION)


@pytest.mark.parametrize("sample", sorted(NEWEST.glob("*.state")), ids=lambda path: path.stem)
def test_every_array_of_the_newest_samples_still_has_its_place(sample, monkeypatch):
    """If this fails after a renaming, give the field its old name as `saved_as`."""
    read, put_together = {}, storage.put_together

    def noting(header, arrays, *rest, **options):
        read.update(arrays)
        return put_together(header, arrays, *rest, **options)

    monkeypatch.setattr(storage, "put_together", noting)
    written = storage.take_apart(storage.load_job(sample))[1]
    assert read
    for name, array in read.items():
        assert_array_equal(written[name], array, err_msg=name)


def test_a_field_may_be_renamed_moved_or_added(tmp_path):
    class Before(hr.RuleState):
        gains: hr.Vector = hr.kept()

        def weigh(self, awake, out):
            for k in range(len(out)):
                out[k] = 2.0 ** self.gains[k]

        def update(self, round):
            for k in range(len(round.regrets)):
                self.gains[k] += round.regrets[k]

    class After(hr.RuleState):
        base: float = hr.kept(start=2.0)
        regrets: hr.Vector = hr.kept(saved_as="gains")

        def weigh(self, awake, out):
            for k in range(len(out)):
                out[k] = self.base ** self.regrets[k]

        def update(self, round):
            for k in range(len(round.regrets)):
                self.regrets[k] += round.regrets[k]

    def defined(state):
        return dataclass(frozen=True, kw_only=True)(
            type("Doubling", (hr.Rule,), {"State": state})
        )()

    values = np.random.default_rng(0).random((40, 4))
    forecasts, outcomes, rule = values[:, :3], values[:, 3], defined(Before)
    whole = hr.combine(forecasts, outcomes, rule=rule).forecast
    hr.combine(forecasts[:20], outcomes[:20], rule=rule).save(tmp_path / "job.state")
    assert defined(After).State is After
    rest = hr.combine(forecasts[20:], outcomes[20:], resume=tmp_path / "job.state")
    assert rest.rule.State is After
    assert rest.forecast == pytest.approx(whole[20:], rel=1e-12)
