import pytest

from tests.mutation import source


@pytest.mark.parametrize("entry", source.REASONS, ids=lambda entry: entry["in"])
def test_each_reason_is_about_lines_that_exist(entry):
    module = entry["in"].partition(".")[0]
    lines = enumerate(source.source_of(module).splitlines(), 1)
    own = [text for number, text in lines if source.definition_at(module, number) == entry["in"]]
    assert all(any(part in text for text in own) for part in entry.get("lines", [""]))
