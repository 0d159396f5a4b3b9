from passdown.drafting.marked import format_focus_prompt
from tests.drafting.support import EDIT, draft_events, make_prompt, make_reply


def test_focus_prompt_is_drafted_like_its_item_text():
    text, rest = "Add tax to the @cart total [EU]", (EDIT, make_reply("Added the tax."))
    assert draft_events(make_prompt(format_focus_prompt(text, "f-7k2m9x")), *rest) == draft_events(
        make_prompt(text), *rest
    )
