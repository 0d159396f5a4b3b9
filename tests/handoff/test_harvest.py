import pytest
from msgspec.structs import replace

from passdown.handoff.harvest import build_harvest
from passdown.handoff.persona_files import set_persona_and_phase
from passdown.handoff.personas import find_persona_files
from passdown.handoff.plan import plan_hand_off
from passdown.model import Draft, Event, Item, Quote, Session
from passdown.workspace import open_workspace
from tests.handoff.support import (
    DAY,
    DECISIONS,
    LOG,
    NOW,
    QUESTIONS,
    change_item,
    close_session,
    format_day,
    get_orientation,
    get_texts,
    make_segment,
    open_project,
    plan_writes,
    read_file,
    trust_workspace,
    write_note,
)

pytestmark = pytest.mark.usefixtures("repo", "vault")

QUOTE = Quote("operator", "eight tries is plenty")


def load_harvest(segment):
    workspace, index = open_project()
    with index:
        return build_harvest(workspace, index, segment, segment.draft, NOW)


def list_proposals(segment):
    return [(p.kind, p.text) for p in load_harvest(segment).proposals if p.text]


def confirm_all(proposals, answer=""):
    return [replace(p, confirmed=True, text=p.text or answer) for p in proposals]


@pytest.fixture
def earlier_note():
    decision = Item("Give up after eight attempts", evidence=(QUOTE,))
    parts = {"questions": ["Who owns the alert?"], "insights": ["Retries bunch up"]}
    segment = make_segment("earlier", ago=DAY, decisions=[decision], **parts)
    session = Session("earlier", "claude-code", (Event("prompt", "r1", text=QUOTE.text),))
    write_note(replace(segment, session=session))


def test_harvest_proposes_earlier_items_with_evidence(earlier_note):
    result = load_harvest(make_segment())
    assert [note.title for note in result.sessions] == ["Session earlier"]
    assert list_proposals(make_segment()) == [
        ("decisions", "Give up after eight attempts"),
        ("questions", "Who owns the alert?"),
        ("insights", "Retries bunch up"),
    ]
    assert result.proposals[0].evidence == (QUOTE,)
    assert not any(proposal.confirmed for proposal in result.proposals)


def test_harvest_with_model_drafts_adds_only_new_items(earlier_note):
    change_item("Give up after eight attempts", "dropped", kind="decisions")
    segment = make_segment()
    [note] = load_harvest(segment).sessions
    decisions = (Item("Give up after eight attempts, always"), Item("Use UTC", evidence=(QUOTE,)))
    model_drafts = {note.path: Draft(decisions=decisions, insights=(Item("Retries bunch up"),))}
    workspace, index = open_project()
    with index:
        result = build_harvest(
            workspace, index, segment, segment.draft, NOW, model_drafts
        ).proposals
    assert [p.text for p in result if p.text] == [
        "Use UTC",
        "Who owns the alert?",
        "Retries bunch up",
    ]
    assert (result[0].source, result[0].evidence) == (
        f"a model's reading of {note.title}",
        (QUOTE,),
    )


def test_harvest_writes_only_confirmed_proposals_with_edited_text(repo, earlier_note):
    trust_workspace()
    segment = make_segment(decisions=["Log each failure", Item("Left out", kept=False)])
    first, *rest = load_harvest(segment).proposals
    proposals = [replace(first, confirmed=True, text="Give up after nine attempts"), *rest]
    close_session(segment, harvest=proposals)
    decisions = read_file(repo, DECISIONS)
    assert decisions.index(f"## {format_day(1)} — Give up after nine") < decisions.index(
        "Log each failure"
    )
    assert "Left out" not in decisions
    assert [path.name for path in (repo.root / "context").iterdir()] == ["decisions.md"]
    assert all(write.before == write.after for write in plan_writes(segment, harvest=proposals))
    assert sorted(get_texts(get_orientation().decisions))[0] == "Give up after nine attempts"


def test_harvest_covers_only_sessions_since_last_harvest(earlier_note):
    segment = make_segment(ago=99)
    close_session(segment, harvest=load_harvest(segment).proposals)
    write_note(make_segment("between", ago=50, insights=["Locks are slow"]))
    assert list_proposals(make_segment("later", ago=9)) == [("insights", "Locks are slow")]


def test_harvest_resolves_answered_question_in_file_and_status(repo, earlier_note):
    segment = make_segment(decisions=["The platform team owns the alert"])
    proposals = [p for p in load_harvest(segment).proposals if p.kind == "resolved"]
    assert [(p.about, p.text) for p in proposals] == [
        ("Who owns the alert?", "The platform team owns the alert")
    ]
    close_session(segment, harvest=confirm_all(proposals))
    resolved = read_file(repo, QUESTIONS).partition("## Resolved")[2]
    assert f"- Who owns the alert? — Resolved {format_day(60 / DAY)}: The platform team" in resolved
    assert get_orientation().questions == []


def test_harvest_supersedes_recorded_decision_and_skips_reversed_one(repo):
    repo.write_file(DECISIONS, "## 2026-01-01 — Use Redis for the queue\n**Status:** Active\n")
    write_note(make_segment("earlier", ago=DAY, decisions=["Use Kafka for the queue"]))
    segment = make_segment(decisions=["Use Postgres for the queue"])
    assert list_proposals(segment) == [("superseded", "Use Postgres for the queue")]
    close_session(segment, harvest=confirm_all(load_harvest(segment).proposals))
    assert "**Status:** Superseded by “Use Postgres for the queue”" in read_file(repo, DECISIONS)


def test_synthesis_is_redacted_and_preserved_by_later_checkpoint(repo):
    secret = "Zq8Lm3Xv" + "9Rt2Kp7W"
    segment = make_segment()
    close_session(
        segment, harvest=confirm_all(load_harvest(segment).proposals, f"Yes, PGPASSWORD={secret}")
    )
    close_session(segment)
    assert "- Did it change the project's direction? Yes, PGPASSWORD=" in read_file(repo, LOG)
    assert secret not in read_file(repo, LOG)


@pytest.mark.parametrize("persona", find_persona_files())
def test_harvest_for_each_persona_appears_in_start_panels(repo, earlier_note, persona):
    set_persona_and_phase(open_workspace(), persona=persona)
    segment = make_segment(insights=["The playtest contradicts our first goal"])
    proposals = confirm_all(load_harvest(segment).proposals, "Typed by hand")
    close_session(segment, harvest=proposals)
    assert all(write.before == write.after for write in plan_writes(segment, harvest=proposals))
    assert read_file(repo, LOG).count("Typed by hand") == 3
    panel_text = " ".join(line for panel in get_orientation().files.panels for line in panel.lines)
    for text in ("Retries bunch up", "The playtest contradicts", "Typed by hand"):
        assert (text in panel_text) == (persona != "software-developer")


def test_plan_hand_off_with_only_add_skips_resume_and_next_actions(repo, vault, earlier_note):
    segment = make_segment()
    proposals = confirm_all(load_harvest(segment).proposals)
    workspace, index = open_project()
    with index:
        writes = plan_hand_off(
            workspace,
            index,
            segment,
            segment.draft,
            vault / "n.md",
            reviewed=True,
            harvest=proposals,
            only_add=True,
            now=segment.header.date,
        )
    names = [str(write.path.relative_to(repo.root)) for write in writes]
    assert names == [DECISIONS, QUESTIONS, "context/insights-log.md", LOG]
