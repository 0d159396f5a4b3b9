import pytest

from tests.drafting.support import EDIT, draft_events, make_event, make_prompt, make_reply

WORK = (make_prompt("add retries to the uploader"), EDIT, make_reply("Added retries."))
PASSED = make_event("command", "pytest -q")


def test_context_without_notable_events_is_empty():
    assert draft_events(*WORK).context == ""


@pytest.mark.parametrize(
    ("line", "status", "output", "expected"),
    [
        ("cd api && pytest -q 2>&1", "ok", "", "`pytest -q`, which passed"),
        ("cd api && pytest -q", "failed", "", "`pytest -q`, which failed"),
        ("(cd api && pytest -q)", "ok", "", "`pytest -q`, which passed"),
        ("pytest -q | tail", "failed", "2 failed, 1 passed", "`pytest -q`, which failed"),
        ("pytest -k 'add or remove'", "ok", "", "`pytest -k 'add or remove'`, which passed"),
        ("pytest -k 'a; b'", "quiet", "", "`pytest -k 'a; b'`, which passed"),
        ("cat > t.py <<'EOF'\n" + "pass\n" * 99 + "EOF\ntox", "ok", "", "`tox`, which passed"),
        # The exit status may be another step's, or may not be in yet.
        ("pytest -q | tail", "ok", "", "`pytest -q`"),
        ("pytest -q || true", "ok", "", "`pytest -q`"),
        ("ruff check && pytest -q", "failed", "Found 2 errors", "`pytest -q`"),
        ("npm test", "pending", "", "`npm test`"),
    ],
)
def test_context_gives_test_outcome_only_when_certain(line, status, output, expected):
    run = make_event("command", line, status=status, detail=output)
    assert draft_events(*WORK, PASSED, run).context == f"The last test run was {expected}."


@pytest.mark.parametrize(
    "line",
    [
        "pip install pytest",
        "pytest --version",
        "pytest --co -q",
        "npm i -D vitest",
        "cargo test --no-run",
        "pgrep -f pytest",
        "grep -rn pytest .",
        "vim pytest.ini",
        'git commit -m "Tidy; run pytest in CI"',
        "python -c 'import pytest'",
        "cat > ci.sh <<EOF\npytest\nEOF",
    ],
)
def test_context_ignores_command_that_only_names_test_runner(line):
    assert draft_events(*WORK, make_event("command", line)).context == ""


def test_context_counts_each_file_edited_after_tests_once():
    later = (
        EDIT,
        EDIT,
        make_event("edit", "/repo/b.py"),
        make_event("edit", "/repo/c.py", status="failed"),
    )
    assert draft_events(*WORK, PASSED, *later).context.endswith(
        "passed; 2 files were edited after it."
    )


def test_context_quotes_latest_request_but_not_git_request():
    late = (
        make_prompt("could you add jitter to the backoff delay?"),
        EDIT,
        make_prompt("make a new pr and push"),
    )
    expected = "Near the end, the agent was asked: “Could you add jitter to the backoff delay?”"
    assert draft_events(*WORK, *late).context == expected


def test_context_mentions_three_or_more_interruptions():
    stop = (make_event("interrupt"), make_prompt("no, not there"))
    plan = (make_event("interrupt"), make_prompt("Implement the following plan:\n# Retry"))
    assert draft_events(*WORK, *stop * 2, *plan).context == ""
    assert draft_events(*WORK, *stop * 3).context == "The agent was stopped and redirected 3 times."
