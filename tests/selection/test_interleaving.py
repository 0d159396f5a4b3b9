"""Random interleavings of agent actions, user edits and git operations on a real repository."""

import random

import pytest

from tests.closure.support import LiveSession, close_review, list_commit_files, run_session_command
from tests.selection.support import append_line, run_as_user

TRACKED_PATHS = [f"{directory}/file{index}.py" for directory in "abc" for index in range(4)]
STEP_COUNT = 14


class Simulation:
    """Applies random steps, and records who wrote each file."""

    def __init__(self, repo, seed):
        self.repo, self.random = repo, random.Random(seed)
        self.agent_paths, self.user_paths = set(), {"private/data.csv"}
        self.command_paths, self.moves, self.has_agent_import = set(), [], False
        self.line_count = 0
        repo.commit_files(
            {path: f"# {path}\n" for path in TRACKED_PATHS} | {".gitignore": "private/\n"}
        )
        repo.write_file("private/data.csv", "salaries\n")
        run_as_user(repo, "git switch -qc wip; echo wip > wip.py; git add .; git commit -qm WIP")
        run_as_user(repo, "git switch -q main; echo stashed > stashed.py; git stash -qu")
        self.git_imports = {"wip.py": "git cherry-pick -n wip", "stashed.py": "git stash pop -q"}
        self.edit_as_user()
        self.session = LiveSession(repo.root)

    def create_line(self):
        self.line_count += 1
        return f"VALUE = {self.line_count}"

    def choose_path(self, excluded=()):
        paths = sorted({*TRACKED_PATHS, *self.agent_paths, *self.user_paths} - {*excluded})
        return self.random.choice(
            [p for p in paths if (self.repo.root / p).exists() and p[1] == "/"]
        )

    def create_path(self):
        return f"{self.random.choice('abc')}/new{self.create_line().split()[-1]}.py"

    def edit_as_user(self):
        path = self.choose_path() if self.random.random() < 0.7 else self.create_path()
        run_as_user(self.repo, f"echo '{self.create_line()}' >> {path}")
        self.user_paths.add(path)

    def delete_as_user(self):
        path = self.choose_path()
        (self.repo.root / path).unlink()
        self.user_paths.add(path)

    def edit_with_tool(self):
        path, records_original = self.choose_path(), self.random.random() < 0.5
        append_line(self.session, path, self.create_line(), records_original=records_original)
        self.agent_paths.add(path)

    def create_with_tool(self):
        self.session.write_file(path := self.create_path(), f"{self.create_line()}\n")
        self.agent_paths.add(path)

    def write_with_command(self):
        """No transcript can show a user's edit that a command then overwrites, so none is made."""
        is_new = self.random.random() < 0.5
        path = self.create_path() if is_new else self.choose_path(self.user_paths)
        run_session_command(self.session, f"echo '{self.create_line()}' >> {path}")
        self.agent_paths.add(path)
        self.command_paths.add(path)

    def delete_with_command(self):
        run_session_command(self.session, f"rm {(path := self.choose_path(self.user_paths))}")
        self.agent_paths.add(path)

    def move_with_command(self):
        source, target = self.choose_path(), self.create_path()
        run_session_command(self.session, f"mv {source} {target}")
        self.agent_paths |= {source, target}
        if source in self.user_paths:
            self.user_paths.add(target)
        self.moves.append((source, target))

    def rewrite_gitignore(self):
        self.session.write_file(".gitignore", "*.pyc\n")
        self.agent_paths.add(".gitignore")

    def import_with_git(self):
        if self.git_imports:
            path, command = self.git_imports.popitem()
            is_agent = self.random.random() < 0.5
            run_session_command(self.session, command) if is_agent else run_as_user(
                self.repo, command
            )
            self.user_paths.add(path)
            self.has_agent_import |= is_agent

    def run_steps(self):
        steps = [self.edit_as_user, self.edit_with_tool, self.write_with_command] * 2 + [
            self.delete_as_user,
            self.create_with_tool,
            self.delete_with_command,
            self.move_with_command,
            self.rewrite_gitignore,
            self.import_with_git,
        ]
        for step in self.random.choices(steps, k=STEP_COUNT):
            step()
        self.session.add_final_reply()

    def get_plain_agent_paths(self):
        """The agent's files whose evidence no rename, git import or lost user file weakens."""
        paths = self.agent_paths - self.user_paths - {path for move in self.moves for path in move}
        has_lost_user_file = not all((self.repo.root / p).exists() for p in self.user_paths)
        return paths - self.command_paths if self.has_agent_import or has_lost_user_file else paths


@pytest.mark.parametrize("seed", [*range(11), 44])
def test_default_commit_has_only_agent_work(repo, seed):
    simulation = Simulation(repo, seed)
    simulation.run_steps()
    head = repo.run_git("rev-parse", "HEAD")
    close_review(simulation.session.open_review())

    committed = set(list_commit_files(repo)) if repo.run_git("rev-parse", "HEAD") != head else set()
    assert committed <= simulation.agent_paths
    assert not committed & simulation.user_paths
    uncommitted = {
        row[3:] for row in repo.run_git("status", "-sbuall", "--no-renames").splitlines()
    }
    assert not uncommitted & simulation.get_plain_agent_paths()
