"""A published revision does not change unnoticed."""

import dsh_spec
from dsh_spec.diff import diff
from tests.spec import published

REFREEZE = "If you mean it, run: python -m tests.spec.published"


def test_every_revision_is_frozen():
    assert sorted(published.revisions()) == sorted(dsh_spec.revisions()), REFREEZE


def test_a_revision_is_as_it_was_frozen(spec, tmp_path):
    changes = diff(published.thaw(spec.revision, tmp_path), spec)
    assert [f"{change.id} ({change.description})" for change in changes] == [], REFREEZE


def test_the_frozen_form_shows_a_change(tmp_path):
    old, new = (published.thaw(name, tmp_path / name) for name in ("0.1.2", "0.1.5"))
    assert "event/assistant/chunk:removed" in {change.id for change in diff(old, new)}
