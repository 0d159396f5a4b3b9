import base64
import random
import re
import string
import sys
import uuid
from pathlib import Path

import pytest

from passdown.redact.text import REDACTED, has_secret, redact, redact_all

ALPHANUMERIC = string.ascii_letters + string.digits


def read_cases(file_name):
    lines = (Path(__file__).with_name("data") / file_name).read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n") for line in lines if not line.startswith("# ")]


def fill_template(template, seed):
    """The text with a made-up secret in it, and that secret."""
    rng = random.Random(seed)
    word = rng.choice(["Otter", "marmot", "Winter", "BlueHeron"]) + str(rng.randrange(10, 2030))
    values = {
        "P": "".join(rng.choices(ALPHANUMERIC, k=11)) + "7xQ",
        "W": word,
        "S": word + rng.choice(["!", "!k9", "#x"]),
        "T": "".join(rng.choices(ALPHANUMERIC, k=36)),
        "H": rng.randbytes(16).hex(),
        "U": str(uuid.UUID(bytes=rng.randbytes(16))),
        "B": base64.b64encode(rng.randbytes(32)).decode(),
    }
    match = re.search(r"%(?:([PWSTHUB])|\{(.*?)\})", template)
    secret = match[2] or values[match[1]]
    return template.replace(match[0], secret), secret


@pytest.mark.parametrize("template", read_cases("secret_forms.txt"))
def test_redact_secret_form_removes_value(template):
    for seed in range(10):
        text, secret = fill_template(template, seed)
        result = redact(f"Before.\n{text}\nAfter.")
        assert secret[:6] not in result, result
        assert secret[-6:] not in result, result
        assert result.startswith("Before.\n")
        assert result.endswith("\nAfter.")
        assert has_secret(text.encode())


@pytest.mark.parametrize("text", read_cases("ordinary_texts.txt"))
def test_redact_ordinary_text_is_unchanged(text):
    assert redact(text) == text
    assert not has_secret(text.encode())


def test_redact_all_dictionary_word_is_removed_only_in_context():
    texts = ["The password is swordfish", "We grilled swordfish"]
    assert redact_all(texts) == [f"The password is {REDACTED}", texts[1]]


def test_redact_all_repeated_private_text_is_removed():
    texts = ["<private>We acquire Initech in March</private>", "So we acquire Initech in March."]
    assert redact_all([*texts, "Call Initech in the morning"]) == [
        "",
        f"So {REDACTED}.",
        f"Call {REDACTED} in the morning",
    ]


def test_redact_type_argument_does_not_open_private_span():
    assert redact("PKey<Private> a <private>b</private> c") == "PKey<Private> a  c"
    assert redact("note<Private>b</Private> c") == "note c"


def test_redact_all_many_secrets_removes_each_repeat():
    values = [uuid.UUID(int=random.Random(seed).getrandbits(128)).hex for seed in range(300)]
    texts = [*(f"API_TOKEN={value}" for value in values), "x".join(values)]
    assert redact_all(texts)[-1] == "x".join([REDACTED] * len(values))


@pytest.mark.parametrize(
    "build_text",
    [
        lambda count: "\n".join(f"API_TOKEN={uuid.uuid4().hex}" for _ in range(count)),
        lambda count: "<pri" * count + "<private></private>" + "vate></private>" * count,
        lambda count: "key=" * count,
        lambda count: "curl " * count,
        lambda count: "| password | a |\n" * count,
        lambda count: "| password1 | a |\n" * count,
        lambda count: ("-----BEGIN PRIVATE " + "KEY-----\n" + "a" * 30) * count,
    ],
    ids=["secrets", "private_tags", "names", "commands", "headers", "rows", "key_headers"],
)
def test_redact_repetitive_input_does_linear_work(build_text):
    def count_calls(count):
        text, events = build_text(count), []
        sys.setprofile(lambda _frame, event, _argument: events.append(event))
        try:
            redact(text)
        finally:
            sys.setprofile(None)
        return len(events)

    count_calls(10)
    assert count_calls(2400) < 5 * count_calls(600)


@pytest.mark.parametrize("value", ["app-password", "not the password"])
def test_well_known_positional_password_is_redacted_and_blocks_no_commit(value):
    text = f'server.login("user", "{value}")'
    assert value not in redact(text)
    assert not has_secret(text.encode())
