"""The guides that run official releases."""

import pytest

from tests.official.releases import executable
from tests.test_docs import PAGES, each, follow, needs_official_releases

pytestmark = [pytest.mark.official, pytest.mark.sample]


@each([page for page in PAGES if needs_official_releases(page)])
def test_the_commands_do_what_the_page_says(page, tmp_path):
    follow(page, tmp_path, OLD=executable("0.1.5rc1"), NEW=executable("0.2.1rc2"))
