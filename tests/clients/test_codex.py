import json

import pytest

from passdown.capture.exclusions import exclude_paused_events
from passdown.model import Option
from passdown.state.pauses import record_pause
from passdown.transcripts.read import read_session, read_session_metadata
from tests.clients.support import append_rows, find_sample, read_event_texts, read_events


def build_row(kind, **payload):
    return {"timestamp": "2027-01-02T10:00:00.000Z", "type": kind, "payload": payload}


def build_event(kind, **fields):
    return build_row("event_msg", type=kind, **fields)


def build_message(role, text):
    return build_row("response_item", type="message", role=role, content=[{"text": text}])


def build_prompt(text):
    return build_message("user", text), build_event("user_message", message=text)


def build_reply(text):
    return build_event("agent_message", message=text), build_message("assistant", text)


def build_call(identifier, name, arguments, output):
    if isinstance(arguments, str):
        kind, given = "custom_tool_call", {"input": arguments}
    else:
        kind, given = "function_call", {"arguments": json.dumps(arguments)}
    return (
        build_row("response_item", type=kind, call_id=identifier, name=name, **given),
        build_row("response_item", type=f"{kind}_output", call_id=identifier, output=output),
    )


@pytest.fixture
def rollout(home):
    def write_rollout(*rows, identifier="s-1", **meta):
        path = home / f".codex/sessions/2027/01/02/rollout-2027-01-02T10-00-00-{identifier}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        append_rows(path, build_row("session_meta", id=identifier, cwd="/shop", **meta), *rows)
        return path

    return write_rollout


@pytest.mark.parametrize("directory", ["codex", "codex-direct"])
def test_codex_samples_yield_same_actions_for_every_tool_call_style(directory):
    session = read_session(find_sample(directory))
    assert (session.agent, session.cwd, session.branch) == ("codex", "/home/dev/shop", "main")
    found = [(event.kind, event.status, event.text) for event in session.events]
    for expected in [
        ("prompt", "ok", "Make slugify join words with hyphens and test it."),
        ("todo", "pending", "Strip accents"),
        ("edit", "ok", "/home/dev/shop/slug.py"),
        ("command", "failed", "python3 -m unittest"),
        ("reply", "ok", "Words are joined with hyphens. test_unicode still fails."),
    ]:
        assert found.count(expected) == 1


def test_codex_sample_yields_title_and_compaction():
    assert read_session(find_sample("codex")).title == "Hyphenate slugs"
    assert [e.kind for e in read_events(find_sample("codex")) if "accents open" in e.text] == [
        "recap"
    ]


def test_codex_injected_text_and_app_markup_are_dropped(rollout):
    path = rollout(
        build_message("developer", "Follow-up: from the briefing"),
        build_message("user", "# AGENTS.md instructions for /shop"),
        build_message("user", "<environment_context>x</environment_context>"),
        *build_prompt(
            "# Context from my IDE setup:\n\n## Open tabs\n\n## My request for Codex:\nShip it"
        ),
        *build_reply(
            'Done.【F:a.py†L1】\n\n::git-push{cwd="/shop"}\n<oai-mem-citation>x</oai-mem-citation>'
        ),
        build_event("turn_aborted", reason="interrupted"),
        build_event("error", message="Out of quota"),
    )
    assert read_event_texts(path) == [
        ("prompt", "Ship it"),
        ("reply", "Done."),
        ("interrupt", ""),
        ("error", "Out of quota"),
    ]


def test_codex_oldest_format_without_envelopes_is_parsed(tmp_path):
    path = tmp_path / "old.jsonl"
    done = json.dumps({"output": "Done", "metadata": {"exit_code": 0}})
    patch = "*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch"
    rows = [
        build_message("user", "<environment_context><cwd>/shop</cwd></environment_context>"),
        build_message("user", "Go"),
        *build_call("c1", "shell", {"command": ["bash", "-lc", "make"]}, done),
        *build_call("c2", "shell", {"command": ["apply_patch", patch]}, done),
        build_message("assistant", "Made."),
    ]
    head = {"id": "s-0", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}
    append_rows(path, head, {"record_type": "state"}, *(each["payload"] for each in rows))
    assert read_session(path).id == read_session_metadata(path).id == "s-0"
    assert read_event_texts(path) == [
        ("prompt", "Go"),
        ("command", "make"),
        ("edit", "/shop/a.py"),
        ("reply", "Made."),
    ]


def test_codex_command_counts_once_for_any_record_combination(rollout):
    exited = "Wall time: 1 seconds\nProcess exited with code {}\nOutput:\n{}".format
    running = "Process running with session ID 7\nOutput:\n"
    asked, returned = build_call("c1", "exec_command", {"cmd": "make"}, exited(0, "Built"))
    ended = build_event("exec_command_end", call_id="c1", command=["sh", "-c", "make"], exit_code=0)
    path = rollout(
        *(asked, ended, returned),
        *build_call("c2", "exec_command", {"cmd": "pytest"}, running),
        *build_call("c3", "write_stdin", {"session_id": 7}, exited(1, "1 failed")),
        *build_call(
            "c4", "apply_patch", "*** Update File: a.py", "apply_patch verification failed"
        ),
        build_event("patch_apply_end", call_id="c5", success=False, changes={"/shop/b.py": {}}),
    )
    assert [(e.text, e.status, e.detail) for e in read_events(path)] == [
        ("make", "quiet", ""),
        ("pytest", "failed", "1 failed"),
    ]


def test_codex_script_commit_requires_git_output(rollout):
    header = "Script completed\nWall time 1.0 seconds\nOutput:\n"
    script = 'text((await tools.exec_command({cmd:"git commit -m \\"Fix it\\""})).output)'
    path = rollout(*build_call("c1", "exec", script, header + "Running hooks"))
    assert read_event_texts(path) == [("command", 'git commit -m "Fix it"')]
    append_rows(
        path, *build_call("c2", "exec", "tools.write_stdin({})", header + "[main 1a2b3c4] Fix it")
    )
    assert read_event_texts(path)[1:] == [("commit", "Fix it")]


def test_codex_user_input_yields_answer_events(rollout):
    asked = [
        {"id": "store", "question": "Which store?", "options": [{"label": "SQLite"}]},
        {"id": "skipped", "question": "Which port?"},
    ]
    given = json.dumps({"answers": {"store": {"answers": ["SQLite"]}, "skipped": {"answers": []}}})
    (answer,) = read_events(
        rollout(*build_call("c1", "request_user_input", {"questions": asked}, given))
    )
    assert (answer.text, answer.detail) == ("SQLite", "Which store?")
    assert answer.options == (Option("SQLite"),)


def test_codex_plan_is_pending_until_accepted(rollout):
    path = rollout(
        *build_prompt("Plan it"),
        build_event("item_completed", item={"type": "Plan", "id": "p1", "text": "# Steps"}),
        *build_reply("<proposed_plan>\n# Steps\n</proposed_plan>"),
    )
    assert [(e.text, e.status) for e in read_events(path)[1:]] == [("# Steps", "pending")]
    append_rows(path, *build_prompt("Implement the plan."))
    assert [(e.text, e.status) for e in read_events(path, "plan")] == [("# Steps", "ok")]


def test_codex_rollback_drops_messages_of_turn(rollout):
    undone = (
        *build_prompt("Use Redis"),
        *build_reply("Redis it is"),
        build_event("thread_rolled_back", num_turns=1),
    )
    path = rollout(*build_prompt("Start"), *undone, *build_prompt("Use SQLite"))
    assert read_event_texts(path) == [("prompt", "Start"), ("prompt", "Use SQLite")]


def test_codex_record_ids_differ_between_sessions_and_survive_fork(rollout):
    talk = (*build_prompt("yes"), *build_reply("Done"), *build_prompt("yes"))
    parent = [e.record for e in read_events(rollout(*talk, identifier="s-1"))]
    other = [e.record for e in read_events(rollout(*talk, identifier="s-2"))]
    copied = [each | {"timestamp": "2027-02-02T10:00:00Z"} for each in talk]
    fork = read_session(rollout(build_row("session_meta", id="s-1"), *copied, identifier="s-3"))
    assert len({*parent, *other}) == 6
    assert (fork.id, [e.record for e in fork.events]) == ("s-3", parent)


def test_codex_subagent_is_flagged_and_actions_are_added_to_parent(rollout):
    patched = build_event("patch_apply_end", call_id="c1", success=True, changes={"/shop/a.py": {}})
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "s-1"}}}
    subagent = rollout(*build_prompt("Review it"), patched, identifier="s-2", source=source)
    parent = rollout(*build_prompt("Go"), build_event("sub_agent_activity", agent_thread_id="s-2"))
    assert read_session(subagent).subagent
    assert read_session_metadata(subagent).subagent
    assert [(e.text, e.subagent) for e in read_events(parent)] == [
        ("Go", False),
        ("/shop/a.py", True),
    ]


def test_codex_command_records_directory_if_not_session_cwd(rollout):
    done = "Process exited with code 0\nOutput:\n"
    path = rollout(
        *build_call("c1", "exec_command", {"cmd": "a", "workdir": "/shop"}, done),
        *build_call("c2", "exec_command", {"cmd": "b", "workdir": "lib"}, done),
        *build_call(
            "c3", "exec", "await tools.exec_command({cmd: 'c', workdir: '/shop/web'})", done
        ),
        build_event("exec_command_end", call_id="c4", command="d", cwd="file:///shop/my%20docs"),
        build_event(
            "exec_command_end", call_id="c5", command="e", cwd="/shop/<private>x</private>y"
        ),
    )
    directories = [found.directory for found in read_events(path, "command")]
    assert directories == ["", "/shop/lib", "/shop/web", "/shop/my docs", "/shop/y"]


def test_codex_remote_url_has_credentials_removed(rollout):
    path = rollout(git={"repository_url": "https://dev:" + "pw@example.com/acme/shop.git"})
    assert (
        read_session(path).remote
        == read_session_metadata(path).remote
        == "https://example.com/acme/shop.git"
    )


def test_codex_unknown_record_types_are_counted(rollout):
    path = rollout(
        *build_prompt("Go"),
        build_event("token_count"),
        build_event("hologram"),
        build_row("weather"),
    )
    assert read_session(path).unknown_records == {"hologram": 1, "weather": 1}


@pytest.mark.parametrize("pointer", ["copied", "named"])
def test_codex_fork_excludes_parent_events_from_capture_pause(rollout, pointer):
    private = (
        build_row("turn_context", turn_id="t-1"),
        *build_prompt("Private"),
        *build_reply("Noted"),
    )
    rollout(*private, identifier="s-1")
    record_pause("start", "s-1", "startup")
    copied = [build_row("session_meta", id="s-1")] * (pointer == "copied")
    named = {"forked_from_id": "s-1"} if pointer == "named" else {}
    fork = read_session(
        rollout(*copied, *private, *build_prompt("Public"), identifier="s-2", **named)
    )
    assert [event.text for event in exclude_paused_events(fork).events] == ["Public"]


@pytest.mark.parametrize("was_off", [True, False])
def test_codex_copied_history_is_excluded_if_pauses_cannot_be_located(rollout, was_off):
    def set_timestamps(second, rows):
        return [each | {"timestamp": f"2027-01-02T10:00:{second:06.3f}Z"} for each in rows]

    if was_off:
        record_pause("start", "s-1", "resume")
    copied = [
        build_row("session_meta", id="s-1"),
        *set_timestamps(0.7, build_prompt("Private")),
        *set_timestamps(1.4, build_reply("Noted")),
    ]
    fork = read_session(
        rollout(*copied, *set_timestamps(5, build_prompt("Public")), identifier="s-2")
    )
    expected = ["Public"] if was_off else ["Private", "Noted", "Public"]
    assert [event.text for event in exclude_paused_events(fork).events] == expected


def test_codex_fork_without_copied_history_ignores_missing_parent_pause(rollout):
    record_pause("start", "s-1", "startup")
    fork = read_session(rollout(*build_prompt("Public"), identifier="s-2", forked_from_id="s-1"))
    assert [event.text for event in exclude_paused_events(fork).events] == ["Public"]


def test_codex_script_tests_without_exit_status_are_not_marked_passed(rollout):
    script = 'const r = await tools.exec_command({cmd:"pytest -q"}); text(r.output);'
    path = rollout(
        *build_prompt("Go"),
        *build_call("c1", "exec", script, "Script completed\nOutput:\nCollecting"),
    )
    assert [e.status for e in read_session(path).events if e.kind == "command"] == ["pending"]


@pytest.mark.parametrize(
    ("arguments", "output", "branch"),
    [
        ({"cmd": "git switch -c tax"}, "Switched to a new branch 'tax'", "tax"),
        ({"cmd": "git commit -m Tax", "workdir": "/shop"}, "[tax 1234abc] Tax", "tax"),
        ({"cmd": "git commit -m Tax", "workdir": "/blog"}, "[tax 1234abc] Tax", "main"),
        ({"cmd": "cd ../blog && git commit -m Tax"}, "[tax 1234abc] Tax", "main"),
    ],
)
def test_codex_branch_follows_git_output_in_session_directory(rollout, arguments, output, branch):
    ran = build_call(
        "c1", "exec_command", arguments, f"Process exited with code 0\nOutput:\n{output}"
    )
    assert read_session(rollout(*build_prompt("Go"), *ran, git={"branch": "main"})).branch == branch
