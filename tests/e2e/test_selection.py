"""File selection on the transcripts and timing of the real clients."""

import pytest

from tests.e2e.agents import REPLY
from tests.support import run_passdown

pytestmark = pytest.mark.clients


def test_checkpoint_commits_agent_changes_only(agent, repo):
    repo.commit_files({"old.py": "OLD = 1\n", "mine.py": "MINE = 0\n"})
    agent.set_up()
    terminal = agent.open_terminal()
    agent.send_prompt(
        terminal, "Add a cart.", agent.build_write_turn("cart.py", "TOTAL = 0\n"), "Added."
    )
    repo.write_file("mine.py", "MINE = 1\n")
    commands = map(agent.build_shell_turn, ["touch generated.py", "rm old.py"])
    agent.send_prompt(terminal, "Tidy up.", *commands, REPLY)
    agent.wait_until_recorded(REPLY.splitlines()[0])

    run_passdown("checkpoint", "--yes")
    assert repo.run_git("status", "--short") == "M mine.py"
