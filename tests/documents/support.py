"""Helpers that several test modules share."""

from hypothesis import strategies as st
from markdown_it import MarkdownIt

from passdown.documents.metadata import NoteMetadata
from passdown.documents.note import render_note
from passdown.model import Draft, Item
from passdown.text.sanitize import sanitize_text

FRAGMENTS = [
    *("## Summary", "\n", "\n\n", "\r", "---", "===", "```", "`", "~~~", "~~", "<!--", "<script>"),
    *("<%", "%>", "%%", "$=", "=", "$", "![](http://x/y.png)", "![[a]]", "[[", "]]", "|", "\\"),
    *("- [ ] ", "1. ", "> ", "#tag", "#7", " ^f-abc123", " (high)", "[scheduled:: 2030-01-01]"),
    *("_None._", "*", "_", "&amp;", "shop", " ", "    ", "\t", "no", "1e3", ": ", "'", '"', "!"),
    *("<<<<<<< a\n", ">>>>>>> b\n", "dataviewjs", "日本語", "😀", "\u2028", "\x1b[31m", "(", "a"),
    *("[x]: http://x", "<http://x>", "•", "\xa0", "null", "%", "<", "+"),
]
texts = (
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=8)
    .map("".join)
    .map(sanitize_text)
)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])

ENDED_AT = 1798899120  # 2027-01-02 14:12 UTC
HEADER = NoteMetadata(
    date=ENDED_AT,
    repo="shop",
    branch="feat-7-retry",
    worktree="/srv/shop",
    epic="#7",
    duration_minutes=47,
    files_touched=1,
    session_id="11111111-1111-4111-8111-111111111111",
    title="Retry failed jobs",
    agent="claude-code",
    project="example.com/acme/shop",
    ended="done",
    active_minutes=31,
    commits=("1234e56789",),
    next=("f-7k2m9x",),
    continues="2027-01-01-0900-shop-main",
    first_record="a1",
    last_record="b2",
)
DRAFT = Draft(
    preamble="Retries were added to shop. They are not deployed.",
    summary="Failed jobs now retry from Postgres. Tests pass.",
    summary_confidence="high",
    context="Staging was slow all day.",
    files=("jobs/retry.py",),
    commands=("cd jobs && git commit -m 'Retry'",),
    decisions=(
        Item("Keep the queue in Postgres"),
        Item("Stop at `MAX_TRIES`", confidence="medium"),
    ),
    follow_ups=(
        Item("Close #7 once deployed", id="f-7k2m9x", state="open"),
        Item("Check the index"),
        Item("Left out", kept=False),
    ),
    questions=(Item("Who owns the alert?"),),
    insights=(Item("Workers retry in step"),),
)
TEXT = render_note(HEADER, DRAFT, "Done.\n\n## Next\nDeploy.", {"Postgres": "Postgres"})
