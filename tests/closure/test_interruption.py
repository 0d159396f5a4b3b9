"""Snapshot the disk after each side effect of closure, and rerun closure on each snapshot."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from passdown.capture.pending_jobs import find_abandoned_drafts
from passdown.closure import pre_check
from passdown.documents.note import read_note
from passdown.handoff.harvest import Proposal
from passdown.model import Item
from passdown.repo.git import Git
from passdown.review.opening import find_notes_to_review, open_review
from passdown.review.storage import save_review, write_abandoned_draft
from passdown.vault.index import Index
from passdown.workspace import open_workspace
from tests.closure.support import (
    LiveSession,
    add_pre_check,
    close_review,
    create_finished_session,
    list_commit_files,
    list_subjects,
    read_git_status,
    run_in_child,
)
from tests.support import Repo, list_notes

DECISIONS = "context/decisions.md"


def call_after_each_effect(action):
    def patch_function(owner, name, counts=lambda *_: True):
        real = getattr(owner, name)

        def call_and_notify(*args, **options):
            result = real(*args, **options)
            if counts(*args):
                action()
            return result

        setattr(owner, name, call_and_notify)

    patch_function(os, "replace")
    patch_function(os, "link")
    patch_function(pre_check, "_run_script")
    patch_function(
        Git, "get_result", lambda git, *_: {"add", "commit", "pop"} & set(git._process.args)
    )


def edit_review(session, old):
    review = session.open_review(
        message="Retry failed jobs",
        earlier=(Item("", id=old.id, state="done"),),
        harvest=(Proposal("decisions", "Decisions", DECISIONS, text="Use UTC.", confirmed=True),),
    )
    decisions = (*review.draft.decisions, Item("Give up after eight.", origin="operator"))
    draft = replace(review.draft, summary="Jobs retry now.", decisions=decisions)
    save_review(replace(review, draft=draft))


def copy_the_disk(directories, snapshots):
    snapshot = snapshots / f"{len(os.listdir(snapshots)):03}"
    snapshot.mkdir()
    subprocess.run(["cp", "-a", *directories, snapshot], check=True)


def close_once(session, directories, snapshots):
    review = session.open_review()
    call_after_each_effect(partial(copy_the_disk, directories, snapshots))
    assert not close_review(review).has_failed


def test_closure_rerun_after_kill_loses_and_duplicates_nothing(repo, vault, home, tmp_path):
    earlier = close_review(
        LiveSession(repo.root).add_reply("Follow-up: Retry failed jobs.").open_review()
    ).note
    (old,) = read_note(earlier).draft.follow_ups
    notes = Repo(vault)
    notes.run_git("init", "-q", "--template=")
    shutil.rmtree(repo.root / ".git/hooks", ignore_errors=True)
    notes.commit_files({str(earlier): earlier.read_text()})
    repo.commit_files({"essay.pages": "one\n"})
    add_pre_check(repo, "git stash push -q -- essay.pages")
    repo.write_file("essay.pages", "autosaved\n")
    repo.write_file("CLAUDE_RESUME.md", "# Written by hand\n")
    session = create_finished_session(repo, ["queue.py", "README.md"])

    assert run_in_child(partial(edit_review, session, old)) == 0
    directories, snapshots = [home, repo.root, vault], tmp_path / "moments"
    snapshots.mkdir()

    assert run_in_child(partial(close_once, session, directories, snapshots)) == 0
    assert_closure_complete(repo, notes, earlier, "uninterrupted")
    for effects, snapshot in enumerate(sorted(snapshots.iterdir()), 1):
        for directory in directories:
            directory.rename(snapshot / f"old-{directory.name}")
            (snapshot / directory.name).rename(directory)
        os.chdir(repo.root)
        if find_abandoned_drafts():
            # Half the time, the next launch's worker processes the draft before the user does.
            if effects % 2:
                for draft in find_abandoned_drafts():
                    write_abandoned_draft(draft)
            review = open_review(open_workspace()) if effects % 2 else session.open_review()
            assert not close_review(review).has_failed, effects
        assert_closure_complete(repo, notes, earlier, effects)
    assert effects > 20


def assert_closure_complete(repo, notes, earlier, case):
    (path,) = set(list_notes(notes.root)) - {earlier}
    note = read_note(path)
    assert list_subjects(repo)[1:3] == ["Retry failed jobs", "Add a pre-check"], case
    assert list_commit_files(repo, "HEAD~") == ["README.md", "queue.py"], case
    (archive,) = repo.root.glob("archives/CLAUDE_RESUME/*")
    assert archive.read_text() == "# Written by hand\n", case
    assert repo.run_git("show", f"HEAD:{DECISIONS}").count("Use UTC.") == 1, case
    assert repo.run_git("status", "--short") == "M essay.pages", case
    assert repo.run_git("stash", "list") == "", case
    assert note.header.reviewed, case
    assert note.header.commits == (repo.run_git("rev-parse", "HEAD~")[:10],), case
    for text in (note.text, Path(repo.root, "tracking/session-log.md").read_text()):
        assert (text.count("Jobs retry now."), text.count("Give up after eight")) == (1, 1), case
    assert read_note(earlier).draft.follow_ups[0].state == "done", case
    assert (len(list_subjects(notes)), len(list_commit_files(notes)), read_git_status(notes)) == (
        2,
        2,
        "",
    ), case
    workspace = open_workspace()
    with Index(workspace.vault, workspace.project) as index:
        assert find_notes_to_review(workspace, index) == [], case
