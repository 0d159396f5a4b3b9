"""scripts/judge_model_pass.py, from requests to scores."""

import json
import runpy
from pathlib import Path

from tests.crystallize.support import make_answer_fields, make_claim

SCRIPT = Path(__file__).parents[2] / "scripts/judge_model_pass.py"


def test_judge_script_scores_validated_items_by_writer(session, tmp_path, capsys):
    script, corpus, output = runpy.run_path(str(SCRIPT)), tmp_path / "corpus", tmp_path / "output"
    corpus.mkdir()
    session.path.copy(corpus / "one.jsonl")
    (corpus / "SOURCES.tsv").write_text("file\trepo\none.jsonl\towner/shop\n")
    labels = {"title": "", "goal": "", "outcome": "", "follow_ups": [], "questions": []}
    labels["decisions"] = [{"text": "Postgres stays"}, {"text": "Back off"}]
    (corpus / "one.labels.json").write_text(json.dumps(labels))

    script["write_requests"](corpus, output, 30, 1)
    assert "Add retries" in (output / "requests/one/user.txt").read_text()
    claims = [make_claim("Back off"), make_claim("Use UTC"), make_claim("Uncited", 99)]
    (output / "answers/one.json").write_text(json.dumps(make_answer_fields(decisions=claims)))
    script["write_items"](corpus, output, 1)
    items = json.loads((output / "judge/one/items.json").read_text())
    good = {"Keep Postgres": ["good", "D1"], "Back off": ["good", ["D2"]]}
    grades = {item_id: good.get(text, ["wrong", None]) for item_id, text in items.items()}
    (output / "grades/one.json").write_text(json.dumps(grades))
    script["print_scores"](output)

    scores = capsys.readouterr().out
    assert "model  decisions   recall 100% (2/2), precision 67% (2/3)" in scores
    assert "local  decisions   recall 50% (1/2)" in scores
