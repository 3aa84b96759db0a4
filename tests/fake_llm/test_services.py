"""Uploads as the official runtimes make them, and bad ones. test_official_clients.py has the rest."""

from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fake_llm import files
from dsh_fake_llm.request import InvalidRequest

pytestmark = pytest.mark.anyio

UPLOAD = {
    "data": {"purpose": "user_data", "expires_after[anchor]": "created_at", "expires_after[seconds]": "3600"},
    "files": {"file": ("dsh-1.png", b"12345", "image/png")},
}
FORM_TYPE = "multipart/form-data; boundary=b"
FORM = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\nxyz\r\n--b--\r\n'


async def test_an_upload_has_what_official_0_1_5_requires(client):
    file = (await client.post("/files", **UPLOAD)).json()
    assert (
        file.items()
        >= {"object": "file", "bytes": 5, "filename": "dsh-1.png", "purpose": "user_data"}.items()
    )
    assert file["expires_at"] - file["created_at"] == 3600


async def test_an_upload_has_what_official_0_2_1_requires(client):
    file = (await client.post("/v1/files", headers={"anthropic-version": "2023-06-01"}, **UPLOAD)).json()
    wanted = {"type": "file", "size_bytes": 5, "filename": "dsh-1.png", "mime_type": "image/png"}
    assert file.items() >= wanted.items()
    assert (
        datetime.fromisoformat(file["expires_at"]) - datetime.fromisoformat(file["created_at"])
    ).seconds == 3600


@pytest.mark.parametrize(
    ("upload", "problem"),
    [
        ({"json": {}}, "multipart/form-data"),
        ({"files": {"other": ("a", b"")}}, "no part `file`"),
        (UPLOAD | {"data": {"expires_after[seconds]": "soon"}}, "not 'soon'"),
        ({"content": FORM[:-9], "headers": {"content-type": FORM_TYPE}}, "malformed"),
    ],
)
async def test_a_bad_upload_is_refused(fake, client, upload, problem):
    assert (await client.post("/v1/files", **upload)).status_code == 400
    assert problem in fake.exchanges[0].problem


async def test_the_number_of_files_is_bounded(client, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 1)
    assert [(await client.post("/files", **UPLOAD)).status_code for _ in range(2)] == [200, 400]


ODD_PIECES = [b"", b"\r\n", b"--b", b"\xff", b'"', b";", b"*=", b"*=x'y'%ff", b"*0*=", b"*=\0''a"]


@given(st.integers(0, len(FORM)), st.integers(0, 9), st.sampled_from(ODD_PIECES))
def test_a_damaged_form_is_read_or_refused(at, removed, piece):
    with suppress(InvalidRequest):
        assert files.Files().upload(FORM_TYPE, FORM[:at] + piece + FORM[at + removed :]).size < len(FORM)


async def test_the_account_has_a_balance(client):
    assert (await client.get("/user/balance")).json()["is_available"]


async def test_an_uploaded_image_counts_as_an_image(fake, client):
    messages = [{"role": "user", "content": [{"type": "file", "file_id": "file-fake-1"}]}]
    await client.post("/chat/completions", json={"messages": messages})
    assert fake.exchanges[0].request.messages[0].images == 1
