import pytest

from tests.drafting.support import EDIT, draft_events, make_event, make_prompt, make_reply


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("look at https://github.com/acme/shop/issues/12#top", "Look at acme/shop#12"),
        (
            "I noticed that the invoice totals are rounded twice",
            "The invoice totals are rounded twice",
        ),
        ("ok, can you speed up the nightly import?", "Speed up the nightly import"),
        (
            "the nightly import writes rows belonging to deleted shops instead of skipping them",
            "The nightly import writes rows belonging to deleted shops",
        ),
    ],
)
def test_title_is_derived_from_request(typed, title):
    assert draft_events(make_prompt(typed)).title == title


def test_title_ignores_imperative_without_object():
    asked = (make_prompt("the invoice totals look wrong"), make_reply("They are rounded twice."))
    draft = draft_events(
        *asked, make_prompt("let's implement"), EDIT, make_reply("Implementation complete.")
    )
    assert draft.title == "The invoice totals look wrong"


@pytest.mark.parametrize(
    "reply",
    [
        "Added retries. The changes:\n\n| File | Change |\n|---|---|\n| up.py | retries |",
        "Added retries. Now everything works.",
        "Fixed the deadlock: the worker was blocked on the queue lock.",
    ],
)
def test_complete_reply_is_classified_as_done(reply):
    assert draft_events(make_prompt("add retries"), EDIT, make_reply(reply)).ended == "done"


def test_amend_flag_in_commit_message_is_not_treated_as_amend():
    events = []
    for subject in ("Add retries", "Document the --amend flag"):
        events += [
            make_event("command", f'git commit -m "{subject}"'),
            make_event("commit", subject),
        ]
    assert "made 2 commits" in draft_events(make_prompt("go"), *events).preamble


def test_summary_of_finished_work_gives_request_then_outcome():
    draft = draft_events(
        make_prompt("Ok, add retries to the uploader"),
        make_reply("Let me read the uploader first."),
        EDIT,
        make_reply("Done! I've added [retries](up.py) with **backoff**. Changes:\n| a |"),
    )
    assert draft.summary == (
        "The request was “Add retries to the uploader.” Added retries with backoff."
    )
    assert draft.preamble == (
        "This session was about “Add retries to the uploader”, and changed `app.py`. "
        "It ended normally."
    )


def test_summary_of_interrupted_session_reports_interruption():
    assert draft_events(make_prompt("uploads are flaky"), make_event("interrupt")).summary == (
        "The request was “Uploads are flaky.” The session was cut off before it finished."
    )


@pytest.mark.parametrize(
    "text",
    [
        "billing-api",
        "Billing API",
        "/srv/billing-api",
        "@src/jobs/",
        "<ide_state>open tabs here</ide_state>",
    ],
)
def test_title_from_directory_or_wrapper_is_skipped(text):
    events = (make_prompt(text), make_prompt("round the invoice totals once"), make_reply("Done."))
    assert (
        draft_events(*events, title=text, cwd="/srv/billing-api").title
        == "Round the invoice totals once"
    )


def test_title_and_summary_of_two_word_request_quote_it():
    draft = draft_events(make_prompt("fix login"), EDIT, make_reply("Done."))
    assert (draft.title, draft.summary) == ("Fix login", "The request was “Fix login.”")
