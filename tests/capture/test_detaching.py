from passdown.system.files import hold_lock
from tests.support import Transcript, invoke_hook, list_notes, wait_for_worker


def test_end_hook_with_blocked_worker_returns_immediately(repo, vault):
    session = Transcript(repo.root).add_prompt("Go").add_reply("Follow-up: Add jitter")
    with hold_lock(session.id):  # The worker cannot finish until this is released.
        invoke_hook("end", session.build_payload())
        assert list_notes(vault) == []
    wait_for_worker()
    assert len(list_notes(vault)) == 1
