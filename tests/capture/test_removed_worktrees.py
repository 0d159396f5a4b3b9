"""A worktree that was removed before passdown saw it is identified by evidence, not by its name."""

import shutil

import pytest

from passdown.backfill.control import Selection
from passdown.backfill.scan import scan_transcripts
from passdown.capture.removed_worktrees import CONSENT_UNKNOWN
from passdown.config.repository import REPO_CONFIG_PATH
from passdown.vault.backfill_cache import BackfillCache
from passdown.workspace import open_workspace
from tests.support import Repo, Transcript


def scan_everywhere(**options):
    """The project name of each session that a backfill would file, and the reasons for skips."""
    workspace = open_workspace()
    with BackfillCache(workspace.vault) as cache:
        scan = scan_transcripts(workspace, Selection(everywhere=True, **options), cache)
    return [scan.get_workspace(past.cwd).project.name for past in scan.pending], list(scan.skipped)


def run_in_removed_worktree(repo, evidence):
    """Leave a transcript of a removed worktree, and only `evidence` of its clone."""
    worktree = Repo(repo.root.parent / "elsewhere")
    repo.run_git("worktree", "add", "-q", "-b", "cart", worktree.root)
    session = Transcript(worktree.root, branch="cart").add_prompt("Add the cart")
    if evidence == "commit":
        commit_hash = worktree.commit_files({"cart.py": ""})
        session.add_command("git commit -m Cart", f"[cart {commit_hash[:7]}] Cart")
    session.add_reply("Done.")
    shutil.rmtree(worktree.root)
    if evidence != "listing":
        repo.run_git("worktree", "prune")
    if evidence != "branch":
        repo.run_git("branch", "-m", "cart", "renamed")


def create_opted_out_repo(root):
    Repo.create_repo(root).write_file(REPO_CONFIG_PATH, '{"enabled": false}')
    open_workspace(root)


@pytest.mark.parametrize("evidence", ["listing", "commit", "branch"])
def test_removed_worktree_with_evidence_joins_its_project(repo, vault, evidence):
    run_in_removed_worktree(repo, evidence)
    assert scan_everywhere() == (["shop"], [])


@pytest.mark.parametrize("evidence", ["listing", "commit", "branch", "none"])
def test_removed_worktree_of_opted_out_clone_is_skipped(repo, vault, evidence):
    repo.write_file(REPO_CONFIG_PATH, '{"enabled": false}')
    run_in_removed_worktree(repo, evidence)
    expected = CONSENT_UNKNOWN if evidence == "none" else open_workspace().opt_out_reason
    assert scan_everywhere() == ([], [expected])


@pytest.mark.parametrize("evidence", ["listing", "commit", "branch", "none"])
def test_removed_worktree_needs_proof_once_any_clone_opted_out(repo, vault, tmp_path, evidence):
    create_opted_out_repo(tmp_path / "client")
    run_in_removed_worktree(repo, evidence)
    if evidence in ("listing", "commit"):
        assert scan_everywhere() == (["shop"], [])
    else:
        assert scan_everywhere() == ([], [CONSENT_UNKNOWN])
        assert scan_everywhere(projects=("elsewhere",)) == (["elsewhere"], [])


def test_removed_directory_with_similar_name_or_trunk_branch_stays_separate(repo, vault):
    Transcript(f"{repo.root}-cart", branch="main").add_prompt("Go").add_reply("Done.")
    assert scan_everywhere() == (["shop-cart"], [])


def test_removed_worktree_with_branch_in_two_projects_stays_separate(repo, vault, tmp_path):
    blog = Repo.create_repo(tmp_path / "blog")
    blog.run_git("branch", "cart")
    Transcript(blog.root).add_prompt("Go").add_reply("Done.")
    run_in_removed_worktree(repo, "branch")
    assert sorted(scan_everywhere()[0]) == ["blog", "elsewhere"]
