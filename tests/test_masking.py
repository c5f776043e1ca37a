import json
from urllib.parse import quote

import pytest

from bot.masking import mask_secrets, register_secret
from bot.sandbox.output import TruncatingBuffer

SECRET = 'first-half/"second-half'


@pytest.mark.parametrize("text", [SECRET, json.dumps(SECRET)[1:-1], quote(SECRET, safe="")])
def test_secret_is_masked_in_json_and_urls(text):
    register_secret(SECRET)
    assert mask_secrets(text) == "***"


def test_truncation_leaves_no_part_of_a_secret():
    register_secret(SECRET)
    buffer = TruncatingBuffer(40)
    buffer.write(f"{SECRET} {SECRET}{'.' * 19}".encode())
    assert "half" not in buffer.get_text()
