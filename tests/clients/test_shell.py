import pytest

from tests.clients.support import read_events

MESSAGE = 'Fix the "cart"\n\nIt didn\'t add up; now it does.'
REPORT = '[main 1a2b3c4] Fix the "cart"\n 1 file changed'


@pytest.mark.parametrize(
    ("command", "output", "failed", "commits"),
    [
        (
            f"git commit -m \"$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\"",
            REPORT,
            False,
            [(MESSAGE, "1a2b3c4")],
        ),
        (f"git commit -q -F - <<'EOF'\n{MESSAGE}\nEOF\ngit push", "", False, [(MESSAGE, "")]),
        ("git commit -F message.txt", REPORT, False, [('Fix the "cart"', "1a2b3c4")]),
        (
            "cd a && git -C b commit -qam One -m 'Two; three'",
            "",
            False,
            [("One\n\nTwo; three", "")],
        ),
        ("# don't wait\nA=1 git commit -q --message=One", "", False, [("One", "")]),
        (
            "git commit -m One && git push",
            "[main 1a2b3c4] One\nfatal: no",
            True,
            [("One", "1a2b3c4")],
        ),
        ("AT=$(date -R) git -C $(pwd -P) commit -q -m One", "", False, [("One", "")]),
        ("out=$(git commit -q -m One 2>&1)", "", False, [("One", "")]),
        ("(cd a; git commit -q \\\n  -m One)", "", False, [("One", "")]),
        ("git commit -m One", "hook failed", True, []),
        ("git commit -m One | tail -1", "nothing to commit, working tree clean", False, []),
        ("git commit --dry-run -m One", "", False, []),
        ("echo 'git commit -m One'", "git commit -m One", False, []),
        ("cat > a.sh <<EOF\ngit commit -m One\nEOF", "", False, []),
        ("grep commit log.txt", REPORT, False, []),
        ("git commit -m 'unclosed", "", True, []),
    ],
)
def test_commit_event_requires_confirming_result(chat, command, output, failed, commits):
    chat.add_command(command, output, failed=failed)
    assert [(event.text, event.detail) for event in read_events(chat.path, "commit")] == commits


@pytest.mark.parametrize(
    ("command", "output", "status"),
    [
        ("pytest | tail", "=== 2 failed, 5 passed in 1.2s ===", "failed"),
        ("go test ./... 2>&1 | tail", "--- FAIL: TestCart (0.0s)", "failed"),
        ("cargo test; echo done", "test result: FAILED. 1 passed", "failed"),
        ("npm test | tail", "Tests:  \x1b[31m1 failed\x1b[0m, 4 passed", "failed"),
        ("git stash && pytest | tail", "FAILED test_cart", "failed"),
        ("pytest | tail", "5 passed, 0 failed", "ok"),
        ("cat <<EOF\npytest\nFAILED test_cart\nEOF", "pytest\nFAILED test_cart", "ok"),
        ("cat test.log | tail", "FAILED test_cart", "ok"),
        ("mkdir build", "(Bash completed with no output)", "quiet"),
    ],
)
def test_command_status_with_zero_exit_code_is_inferred_from_output(chat, command, output, status):
    (event,) = read_events(chat.add_command(command, output).path)
    assert event.status == status
    assert bool(event.detail) == (status == "failed")
