"""Generate seeded git repositories, and a vault of notes about them."""

import random
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.transcripts import COMMANDS, TextGenerator
from passdown.documents.metadata import NoteMetadata
from passdown.documents.naming import derive_id, generate_note_names, get_note_directory
from passdown.documents.note import render_note
from passdown.model import Draft, Item

# The first word of the first project's next action, by which a benchmark knows real content.
NEEDLE = "Beacon"
SPAN_SECONDS = 3 * 365 * 86400
_FILES_PER_DIRECTORY = 40
_CHANGING_COMMITS = 1000  # Older ones are empty, which makes a long history quick to write.


class Repository(NamedTuple):
    """A generated git repository, with its commit hashes and file names."""

    root: Path
    project: str
    commits: list[str]  # oldest first
    files: list[str]


def write_repository(root: Path, commits: int, files: int, env: Mapping[str, str]) -> Repository:
    """Create a repository with a remote, one-file commits and one uncommitted change."""

    def run_git(*args: str, stdin: str = "") -> str:
        options = {"env": env, "input": stdin, "capture_output": True, "text": True}
        return subprocess.run(["git", "-C", root, *args], check=True, **options).stdout

    names = [f"src/part{n // _FILES_PER_DIRECTORY}/module{n}.py" for n in range(files)]
    began, stream = int(time.time()) - SPAN_SECONDS, []
    for number in range(commits):
        at = began + SPAN_SECONDS * number // commits
        stream.append(f"commit refs/heads/main\ncommitter Dev <dev@example.com> {at} +0000\n")
        stream.append(f"data <<END\nChange {number} of {root.name}\nEND\n")
        changed = [names[number % files]] if commits - number <= _CHANGING_COMMITS else []
        for name in changed if number else names:
            stream.append(f"M 100644 inline {name}\ndata <<END\n# {name}\nx = {number}\nEND\n")
    root.mkdir(parents=True)
    run_git("init", "-q", "-b", "main")
    run_git("remote", "add", "origin", f"https://example.com/acme/{root.name}.git")
    run_git("fast-import", "--quiet", stdin="".join(stream))
    run_git("reset", "-q", "--hard")
    (root / names[0]).write_text("x = None\n")
    history = run_git("rev-list", "--reverse", "HEAD").split()
    return Repository(root, f"example.com/acme/{root.name}", history, names)


def write_vault(
    vault: Path, repositories: Sequence[Repository], notes: int, open_items: int, seed: int = 1
) -> None:
    """Write `notes` notes over three years. The first project has `open_items` open items."""
    rng = random.Random(seed)
    text, now, remaining = TextGenerator(rng), time.time(), open_items
    for number in range(notes):  # newest first
        repository = repositories[number % len(repositories)]
        states = ["done"] * rng.randint(1, 3)
        if repository is repositories[0]:
            states[:remaining] = ["open"] * len(states[:remaining])
            remaining -= states.count("open")
        draft = _generate_draft(rng, text, repository, states, NEEDLE if number == 0 else "")
        header = _generate_metadata(rng, repository, draft, now, number / notes)
        directory = get_note_directory(vault, header.date)
        directory.mkdir(parents=True, exist_ok=True)
        paths = (
            directory / name
            for name in generate_note_names(header.date, header.repo, header.branch)
        )
        path = next(path for path in paths if not path.exists())
        path.write_text(render_note(header, draft, text.generate_prose(rng.randint(300, 1500)), {}))


def _generate_draft(
    rng: random.Random, text: TextGenerator, repository: Repository, states: list[str], needle: str
) -> Draft:
    def generate_items(max_count: int) -> tuple[Item, ...]:
        return tuple(Item(text.generate_prose(60)) for _ in range(rng.randint(0, max_count)))

    item_texts = [
        f"{needle} {text.generate_prose(60)}".strip(),
        *(text.generate_prose(60) for _ in states[1:]),
    ]
    files = rng.sample(repository.files, rng.randint(1, 12))
    return Draft(
        title=" ".join(text.generate_words(6)).capitalize(),
        preamble=text.generate_prose(120),
        summary=text.generate_prose(240),
        files=tuple(files),
        commands=tuple(f"{rng.choice(COMMANDS)} {name}" for name in files),
        decisions=generate_items(4),
        follow_ups=tuple(
            Item(item_text, id=derive_id(item_text), state=state)
            for item_text, state in zip(item_texts, states, strict=True)
        ),
        questions=generate_items(1),
        insights=generate_items(1),
    )


def _generate_metadata(
    rng: random.Random, repository: Repository, draft: Draft, now: float, age: float
) -> NoteMetadata:
    """`age` runs from 0 to 1. Git is two commits ahead of the newest note."""
    session, first, last = (str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(3))
    head = repository.commits[int((len(repository.commits) - 3) * (1 - age))]
    return NoteMetadata(
        date=now - 3600 - age * SPAN_SECONDS,
        repo=repository.root.name,
        branch=f"feat/part{rng.randrange(200)}" if age and rng.random() < 0.5 else "main",
        worktree=str(repository.root),
        duration_minutes=rng.randint(30, 120),
        files_touched=len(draft.files),
        session_id=session,
        title=draft.title,
        agent="claude-code",
        project=repository.project,
        reviewed=not age or rng.random() < 0.7,
        ended="done",
        active_minutes=rng.randint(5, 30),
        commits=(head[:10],),
        next=tuple(item.id for item in draft.follow_ups),
        first_record=first,
        last_record=last,
        first_commit=repository.commits[0],
        head=head,
    )
