import pytest

from passdown.drafting.similarity import is_contradiction, is_duplicate_text


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Add tests for the parser.", "write parser tests"),
        ("Fix the flaky upload test", "We still need to fix the flaky upload test."),
        ("Update `docs/api.md` for the retry flag", "Update docs/api.md for the retry flags."),
        ("Remove the deprecated export endpoint", "Delete the deprecated export endpoints"),
        ("补充解析器的测试", "补充解析器的测试。"),
    ],
)
def test_is_duplicate_text_accepts_paraphrase(a, b):
    assert is_duplicate_text(a, b)
    assert is_duplicate_text(b, a)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Fix test A", "Fix test B"),
        ("Fix test A", "Fix test"),
        ("Raise the upload limit of the public API to 10 MB", "Raise the upload limit to 20 MB"),
        ("Review the pull request for issue 12", "Review the pull request for issue 21"),
        ("Upgrade to 1.2", "Upgrade to 2.1"),
        ("Add tests for the parser", "Add tests for the lexer"),
        ("Add the legacy flag to the export command", "Remove the legacy flag from export command"),
        (
            "Retry failed uploads in the nightly job",
            "Don't retry failed uploads in the nightly job",
        ),
        ("Move the cache from Redis to Postgres", "Move the cache from Postgres to Redis"),
        ("Port the bindings to C", "Port the bindings to C++"),
        ("Add tests", "Add tests for the parser"),
        ("补充解析器的测试", "补充渲染器的测试"),
        ("???", "!!!"),
    ],
)
def test_is_duplicate_text_rejects_different_items(a, b):
    assert not is_duplicate_text(a, b)
    assert not is_duplicate_text(b, a)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Use Postgres for the queue instead of Redis.", "Use Redis for the queue."),
        ("Use Postgres for the queue", "Use Redis for the queue, because it is already deployed"),
        ("Don't retry failed uploads.", "Retry failed uploads."),
        ("Retry failed uploads.", "Never retry failed uploads."),
        ("Set the timeout to 60 seconds.", "Set the timeout to 30 seconds."),
        ("Use spaces, not tabs.", "Use tabs, not spaces."),
        ("Switch from npm to pnpm.", "Use npm."),
    ],
)
def test_is_contradiction_accepts_reversed_decision(new, old):
    assert is_contradiction(new, old)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Use Postgres for the queue instead of Redis.", "Use Redis for login sessions."),
        ("Use Postgres for the queue.", "Use Redis for the cache."),
        ("Use Postgres, not Redis.", "Use Postgres rather than Redis."),
        ("Don't retry failed uploads.", "Never retry failed uploads."),
        ("Don't log tokens.", "Log every request."),
        ("Set the read timeout to 60 seconds.", "Set the write timeout to 30 seconds."),
        ("Use Postgres 16 for the queue.", "Use Postgres for the queue."),
        ("Use npm.", "Use npm."),
    ],
)
def test_is_contradiction_rejects_compatible_decisions(new, old):
    assert not is_contradiction(new, old)
