import pytest

from passdown.drafting.draft import build_draft
from tests.drafting.support import (
    EDIT,
    draft_events,
    get_kept_texts,
    make_answer,
    make_event,
    make_prompt,
    make_reply,
    make_session,
    make_weights,
)


def get_marked_texts(draft, kind):
    return [item.text for item in draft.get_kept(kind) if item.origin == "marked"]


@pytest.mark.parametrize("speaker", [make_prompt, make_reply])
@pytest.mark.parametrize(
    "line",
    [
        "Decision: Use `a_b*c` for ids",
        "decision:Use `a_b*c` for ids",
        "- Decision: Use `a_b*c` for ids",
        "    * Decision: Use `a_b*c` for ids",
        "12. **Decision:** Use `a_b*c` for ids",
        "1) **Decision**: Use **`a_b*c`** for ids",
        "__Decision:__ Use `a_b*c` for [ids](https://example.com/ids)",
        "**Decision: Use `a_b*c` for ids**",
        "`Decision:` Use `a_b*c` for ids",
        "Decision：Use `a_b*c` for ids\r",
        "- Decision: Use `a_b*c`\n  for ids",
        "**Decision:**\n\n- Use `a_b*c` for ids",
    ],
)
def test_every_form_of_a_mark_gives_the_same_item(speaker, line):
    (item,) = draft_events(speaker(f"Some prose.\n\n{line}\n\nMore prose.")).get_kept("decisions")
    assert item.text == "Use `a_b*c` for ids"
    assert (item.origin, item.confidence) == ("marked", "stated")
    (quote,) = item.evidence
    assert quote.speaker == ("operator" if speaker is make_prompt else "agent")
    assert (quote.record, quote.at) == ("r0", 100.0)


def test_mark_label_sets_item_kind_and_follow_up_is_open():
    draft = draft_events(
        make_reply("Follow up: tag it\nQuestion: who owns DNS?\nInsight: clocks drift")
    )
    assert [(item.text, item.state) for item in draft.follow_ups] == [("tag it", "open")]
    assert get_kept_texts(draft, "questions") == ["who owns DNS?"]
    assert get_kept_texts(draft, "insights") == ["clocks drift"]


@pytest.mark.parametrize(
    "source",
    [
        make_reply("```\nDecision: use tabs\n```"),
        make_reply("````md\n```\nDecision: use tabs\n```\n````"),
        make_reply("~~~\nDecision: use tabs"),
        make_reply("- Example:\n  ```\n  Decision: use tabs\n  ```"),
        make_reply("Example:\n\n    Decision: use tabs"),
        make_reply("> Decision: use tabs"),
        make_reply("That was my decision: use tabs"),
        make_reply("`Decision:` lines are read from replies"),
        make_event("reply", "Decision: use tabs", subagent=True),
        make_event("command", "cat notes", detail="Decision: use tabs", status="failed"),
        make_event("recap", "Decision: use tabs"),
    ],
)
def test_marks_in_code_quotes_and_tool_output_are_ignored(source):
    assert get_marked_texts(draft_events(source), "decisions") == []


@pytest.mark.parametrize(
    "text",
    ["none", "None.", "N/A", "(none)", "-", "", "nothing for now", "None — all done", "<text>"],
)
def test_placeholder_mark_yields_no_item(text):
    assert draft_events(make_reply(f"Follow-up: {text}")).follow_ups == ()


@pytest.mark.parametrize("text", ["Nothing is cached", "None of the ids change", "No, keep it"])
def test_negative_decision_mark_yields_item(text):
    assert get_marked_texts(draft_events(make_reply(f"Decision: {text}")), "decisions") == [text]


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("Done: f-7k2m9x", ["f-7k2m9x"]),
        ("- **Done:** `^f-7k2m9x` — retries no longer pile up", ["f-7k2m9x"]),
        ("Done: f-7k2m9x, f-aaaaa1 and ^f-bbbbb2.", ["f-7k2m9x", "f-aaaaa1", "f-bbbbb2"]),
        ("`Done: f-7k2m9x`", ["f-7k2m9x"]),
        ("Done: the parser fix (f-7k2m9x)", ["f-7k2m9x"]),
        ("Done: f-7k2m9x, but f-aaaaa1 is still open", ["f-7k2m9x"]),
        ("Done:\n- f-7k2m9x\n- f-aaaaa1", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: [f-7k2m9x] Add jitter, [f-aaaaa1] Rotate keys", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: jitter (f-7k2m9x) and the keys (f-aaaaa1)", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: f-7k2m9x (jitter); f-aaaaa1 (keys)", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: f-7k2m9x and f-aaaaa1 are both in", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: f-7k2m9x Add jitter; f-aaaaa1 Rotate keys", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: f-7k2m9x (partial refunds). f-aaaaa1 (no change needed)", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: f-7k2m9x、f-aaaaa1 in commit abc123", ["f-7k2m9x", "f-aaaaa1"]),
        ("Done: fixed the open redirect (f-7k2m9x)", ["f-7k2m9x"]),
        ("Done: f-7k2m9x (partial), f-aaaaa1", ["f-aaaaa1"]),
        ("Done: the parser; f-7k2m9x is still open", []),
        ("Done: added the jitter for f-7k2m9x", ["f-7k2m9x"]),
        ("Done: f-7k2m9x. f-aaaaa1 waits for the API key.", ["f-7k2m9x"]),
        ("Done: f-7k2m9x (passed over f-aaaaa1)", ["f-7k2m9x"]),
        ("Done: f-7k2m9x; f-aaaaa1 needs a migration first", ["f-7k2m9x"]),
        ("Done: f-7k2m9x, leaving f-aaaaa1, f-bbbbb2", ["f-7k2m9x"]),
        ("Done: f-7k2m9x, f-aaaaa1 (blocked)", ["f-7k2m9x"]),
        ("Done: f-7k2m9x. Partly done: f-aaaaa1", ["f-7k2m9x"]),
        ("Done: f-7k2m9x (only partly, the retry path is untested)", []),
        ("Done: none. I began f-7k2m9x but the tests fail.", []),
        ("Done: moved to an f-string in conf-abc123", []),
        ("```\nDone: f-7k2m9x\n```", []),
    ],
)
def test_done_line_yields_only_completed_ids(line, ids):
    assert list(draft_events(make_reply(line), make_reply(line)).done) == ids


def test_done_line_withdraws_follow_up_from_same_session():
    raised = make_reply("Follow-up: Add jitter to the backoff.\nFollow-up: Rotate the keys.")
    draft = draft_events(
        raised, make_reply("Done: add jitter to the backoff\nFollow-up: None blocking.")
    )
    assert get_kept_texts(draft, "follow_ups") == ["Rotate the keys."]


def test_done_line_keeps_follow_up_with_extra_terms():
    raised = make_reply("Follow-up: Document the payment client retry limit.")
    assert get_kept_texts(
        draft_events(raised, make_reply("Done: the payment client retry limit.")), "follow_ups"
    )


def test_marked_items_are_not_limited_or_truncated():
    long = "Keep the queue in Postgres, " + "for many reasons, " * 30 + "but never for blobs"
    lines = [f"Follow-up: Fix test {number}" for number in range(100)]
    draft = draft_events(make_reply("\n".join([f"Decision: {long}", *lines])))
    assert get_kept_texts(draft, "decisions") == [long]
    assert len(get_kept_texts(draft, "follow_ups")) == 100
    assert len(draft.decisions[0].evidence[0].text) <= 400


def test_marked_item_suppresses_duplicate_candidates():
    draft = draft_events(
        make_prompt("let's use pnpm instead of npm"),
        EDIT,
        make_reply("Decision: Use pnpm instead of npm.\nFollow-up: Add tests for the parser"),
        make_reply("Next steps:\n- Add tests for the parser\n\nFollow-up: write parser tests"),
    )
    assert [item.text for item in draft.decisions if "pnpm" in item.text] == [
        "Use pnpm instead of npm."
    ]
    assert [item.text for item in draft.follow_ups if "parser" in item.text] == [
        "write parser tests"
    ]


def test_later_marked_decision_withdraws_contradicted_one():
    draft = draft_events(
        make_reply("Decision: Use Redis for the queue.\nDecision: Use Redis for login sessions."),
        make_reply("Decision: Use Postgres for the queue instead of Redis."),
    )
    assert get_kept_texts(draft, "decisions") == [
        "Use Redis for login sessions.",
        "Use Postgres for the queue instead of Redis.",
    ]
    assert (draft.decisions[-1].text, draft.decisions[-1].kept) == (
        "Use Redis for the queue.",
        False,
    )


def test_later_prompt_or_mark_overrides_earlier_decision():
    redis, postgres = "Use Redis for the queue.", "Use Postgres for the queue instead of Redis."
    session = make_session(make_reply(f"Decision: {redis}"), make_prompt(postgres), EDIT)
    assert get_kept_texts(build_draft(session, make_weights(postgres=6)), "decisions") == [postgres]
    draft = draft_events(
        make_prompt("go"),
        make_prompt(redis),
        EDIT,
        make_prompt("it is slow"),
        make_reply(f"Decision: {postgres}"),
    )
    assert get_kept_texts(draft, "decisions") == [postgres]


@pytest.mark.parametrize(
    ("later", "still_open"),
    [
        (make_prompt("yes"), False),
        (make_prompt("Decision: exports include archived rows"), False),
        (make_answer("Should exports include archived rows?", "Never"), False),
        (make_prompt("I'll ask the team about archived rows"), True),
        (make_prompt("Decision: exports are CSV"), True),
    ],
)
def test_marked_question_is_withdrawn_only_when_answered(later, still_open):
    asked = make_reply("Question: Should exports include archived rows?")
    assert (
        bool(get_marked_texts(draft_events(make_prompt("export it"), asked, later), "questions"))
        == still_open
    )


def test_question_prompt_answered_by_agent_is_not_kept():
    assert (
        get_kept_texts(
            draft_events(make_prompt("question: why is it slow?"), make_reply("No index.")),
            "questions",
        )
        == []
    )


@pytest.mark.parametrize(
    "text",
    ["None-valued fields are dropped", "No action, we keep Postgres 14", "Nothing new — reuse it"],
)
def test_decision_mark_with_placeholder_prefix_yields_item(text):
    assert get_kept_texts(draft_events(make_reply(f"Decision: {text}")), "decisions") == [text]


def test_marked_item_with_extra_terms_does_not_replace_shorter_one():
    items = [
        "Add retry logic to the upload client",
        "Add tests for the retry logic in the upload client",
    ]
    assert (
        get_kept_texts(
            draft_events(*(make_reply(f"Follow-up: {item}") for item in items)), "follow_ups"
        )
        == items
    )


@pytest.mark.parametrize(
    ("below", "items"),
    [
        ("\n".join(f"- Fix test {n}" for n in range(25)), [f"Fix test {n}" for n in range(25)]),
        ("\n1. Rotate keys\n\n2. Drain it\n\nThat is all.", ["Rotate keys", "Drain it"]),
        (
            "- Rotate the key, as it\n  leaked\n- Drain it",
            ["Rotate the key, as it leaked", "Drain it"],
        ),
        ("- Delete the bucket\n  - only after backup", ["Delete the bucket; only after backup"]),
    ],
)
def test_list_under_mark_label_yields_one_item_per_entry(below, items):
    assert get_kept_texts(draft_events(make_reply(f"Follow-up:\n{below}")), "follow_ups") == items


@pytest.mark.parametrize(
    "pasted",
    [
        "const row = {\n  decision: 'approve',\n}",
        "cards:\n  - question: What is the capital of France?\n    answer: Paris",
    ],
)
def test_marks_in_unfenced_pasted_code_are_ignored(pasted):
    draft = draft_events(make_prompt(f"why does this fail\n{pasted}"), make_reply("A typo."))
    assert [item for item in (*draft.decisions, *draft.questions) if item.origin == "marked"] == []


@pytest.mark.parametrize("speaker", [make_prompt, make_reply])
def test_summary_mark_repeated_keeps_last_text(speaker):
    draft = draft_events(
        make_reply("Summary: Began the importer."),
        speaker("Summary: Wrong.\n**Summary:** The importer now streams rows."),
        make_reply("Summary: none"),
    )
    assert (draft.summary, draft.summary_marked) == ("The importer now streams rows.", True)


@pytest.mark.parametrize(
    "reply",
    ["**Summary:**\n- Added a flag\n- Ran it", "```\nSummary: 3 failed\n```", "Summary: <text>"],
)
def test_summary_mark_as_heading_code_or_placeholder_is_ignored(reply):
    assert not draft_events(make_prompt("add a flag"), make_reply(reply)).summary_marked
