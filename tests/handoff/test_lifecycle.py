"""Seeded random sequences of sessions, commands and file edits, checked against a model."""

import os
import random
import re
from functools import cache

import pytest

from passdown.documents.naming import derive_id
from passdown.text.conventions import CLOSED_STATES
from tests.handoff import support
from tests.handoff.support import (
    ACTIONS,
    RESUME,
    change_item,
    close_with_import,
    get_orientation,
    make_segment,
)
from tests.support import list_notes

TASKS = ["Add jitter", "Paint the shed", "Call the bank", "Rotate keys", "Drain staging"]
LATER = "2999-01-01"


class Simulation:
    def __init__(self, repo, vault, seed):
        self.repo, self.vault, self.rng = repo, vault, random.Random(seed)
        self.states, self.steps = {}, []

    def run_step(self):
        action = self.rng.choice(
            [self.run_session] * 3 + [self.run_command, self.check_task] * 2 + [self.add_task]
        )
        self.steps.append((action.__name__, action(self.rng.choice(TASKS))))

    def run_session(self, task):
        finishes = self.states.get(task) in ("open", "deferred") and self.rng.random() < 0.4
        parts = {"done": (derive_id(task),)} if finishes else {"follow_ups": [task]}
        segment = make_segment(f"s{len(self.steps)}", ago=600 - len(self.steps), **parts)
        closes = self.rng.random() < 0.7
        close_with_import(segment) if closes else support.capture_segment(segment)
        self.states[task] = "done" if finishes else self.states.get(task, "open")
        return task, parts, closes

    def run_command(self, task):
        if task in self.states:
            state = self.rng.choice(["open", "done", "dropped", "deferred"])
            change_item(task, state, LATER if state == "deferred" else "")
            self.states[task] = state
            return task, state
        return None

    def check_task(self, task):
        files = [self.repo.root / RESUME, self.repo.root / ACTIONS, *list_notes(self.vault)]
        line = re.compile(rf"(?m)^(-|\d\.) (?:\[[ >]\] )?({task}.* \^f-)")
        if candidates := [
            path for path in files if path.exists() and line.search(path.read_text())
        ]:
            path = self.rng.choice(candidates)
            path.write_text(line.sub(r"\1 [x] \2", path.read_text()))
            self.states[task] = "done"
            return task, path.name
        return None

    def add_task(self, task):
        path = self.repo.root / ACTIONS
        if task not in self.states and path.exists():
            heading = "## Open Threads\n"
            path.write_text(path.read_text().replace(heading, f"{heading}\n- {task}\n"))
            self.states[task] = "open"
            return task
        return None


@pytest.mark.parametrize("seed", range(6))
def test_random_operations_leave_each_task_in_last_assigned_state(repo, vault, monkeypatch, seed):
    support.trust_workspace()
    monkeypatch.setattr(support, "open_workspace", cache(support.open_workspace))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    simulation = Simulation(repo, vault, seed)
    for _ in range(25):
        simulation.run_step()
        view = get_orientation()
        actual = [*view.next, *view.open, *view.suggested, *view.deferred]
        expected = [pair for pair in simulation.states.items() if pair[1] not in CLOSED_STATES]
        steps = "\n".join(str(step) for step in simulation.steps if step[1])
        assert sorted((item.text, item.state) for item in actual) == sorted(expected), steps
