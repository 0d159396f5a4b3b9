"""Prepares and scores a blind, model-judged comparison of the model pass and the local draft.

CORPUS holds NAME.jsonl transcripts, each with a NAME.labels.json, and a SOURCES.tsv whose first
two columns are the file and its `owner/repository`. The script calls no model. In OUT:

    requests/NAME/   system.txt, schema.json and user.txt, written by `requests`
    sent/NAME.json   the events in that request, against which the answer is validated
    answers/NAME.json   one model's answer to that request
    judge/NAME/      session.txt, labels.json and the shuffled items.json, written by `items`
    key/NAME.json    which writer each item came from; the judge must not see it
    grades/NAME.json    another model's grades: {"d1": ["good", "D2"], "s1": "partial", "t1": "bad"}

An item is graded good, unclear, trivial or wrong, with the ids of the labels that it conveys. A
summary or title is graded good, partial or bad.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import msgspec

from passdown.clients.model_call import ModelResponse
from passdown.config.settings import CrystallizeSettings
from passdown.crystallize.prompt import (
    ModelInput,
    build_answer_schema,
    build_model_input,
    build_system_prompt,
)
from passdown.crystallize.validation import validate_answer
from passdown.drafting.draft import draft_session
from passdown.errors import ModelError
from passdown.model import Draft, ItemKind
from passdown.transcripts.read import read_session

JUDGED_KINDS: tuple[ItemKind, ...] = ("decisions", "follow_ups", "questions")
PROSE_PARTS = ("summary", "title")
WRITERS = ("model", "local")
JUDGE_INPUT_CHARACTERS = 240_000
# Each measure's name, numerator and denominator.
ITEM_MEASURES = [
    ("recall", "found", "labels"),
    ("precision", "good", "kept"),
    ("wrong", "wrong", "kept"),
]
PROSE_MEASURES = [("good", "good", "kept")]


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path`, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def choose_sessions(corpus: Path, count: int, seed: int) -> list[str]:
    """Return `count` session names, taking one from each owner in turn."""
    generator, names_by_owner = random.Random(seed), defaultdict(list)
    for row in sorted((corpus / "SOURCES.tsv").read_text().splitlines()[1:]):
        filename, repository, *_ = row.split("\t")
        name = filename.removesuffix(".jsonl")
        if "/" not in name and (corpus / f"{name}.labels.json").exists():
            names_by_owner[repository.partition("/")[0]].append(name)
    groups = [generator.sample(names, len(names)) for names in names_by_owner.values()]
    generator.shuffle(groups)
    return list(filter(None, chain(*zip_longest(*groups))))[:count]


def write_requests(corpus: Path, output_directory: Path, count: int, seed: int) -> None:
    """Write the product's request for each chosen session."""
    for name in choose_sessions(corpus, count, seed):
        directory = output_directory / "requests" / name
        write_json(directory / "schema.json", build_answer_schema())
        (directory / "system.txt").write_text(build_system_prompt(""))
        session = read_session(corpus / f"{name}.jsonl")
        budget = CrystallizeSettings().max_input_characters
        sent = build_model_input(session.events, budget, draft_session(session))
        (directory / "user.txt").write_text(sent.text)
        write_json(output_directory / "sent" / f"{name}.json", msgspec.to_builtins(sent))
    (output_directory / "answers").mkdir(exist_ok=True)


def write_items(corpus: Path, output_directory: Path, seed: int) -> None:
    """Validate each saved answer, and write the judge's files and the key."""
    for request in sorted((output_directory / "requests").iterdir()):
        name, answer = request.name, output_directory / "answers" / f"{request.name}.json"
        if not answer.exists():
            print(f"{name}: no answer")
            continue
        saved_input = (output_directory / "sent" / f"{name}.json").read_bytes()
        sent = msgspec.json.decode(saved_input, type=ModelInput)
        session = read_session(corpus / f"{name}.jsonl")
        local = draft_session(session)
        try:
            model = validate_answer(ModelResponse(answer.read_bytes(), 0), sent, local).draft
        except ModelError as error:  # It counts as a draft with no items.
            print(f"{name}: {error}")
            model = Draft()
        items, key = shuffle_items(model, local, random.Random(f"{seed} {name}"))
        labels = json.loads((corpus / f"{name}.labels.json").read_bytes())
        references = {part: labels[part] for part in ("title", "goal", "outcome")} | {
            f"{kind[0].upper()}{number}": label["text"]
            for kind in JUDGED_KINDS
            for number, label in enumerate(labels[kind], 1)
        }
        directory = output_directory / "judge" / name
        write_json(directory / "items.json", items)
        write_json(directory / "labels.json", references)
        view = build_model_input(session.events, JUDGE_INPUT_CHARACTERS, Draft()).text
        (directory / "session.txt").write_text(view.partition("Events:\n")[2])
        write_json(output_directory / "key" / f"{name}.json", key)
    (output_directory / "grades").mkdir(exist_ok=True)


def shuffle_items(
    model: Draft, local: Draft, generator: random.Random
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return the text and the writers of each kept item, summary and title, by anonymous id."""
    pairs_by_part: dict[str, list[tuple[str, str]]] = {}
    for kind in JUDGED_KINDS:
        marked = [item for item in local.get_kept(kind) if item.origin == "marked"]
        pairs_by_part[kind] = [
            *(("model", item.text) for item in (*marked, *model.get_kept(kind))),
            *(("local", item.text) for item in local.get_kept(kind)),
        ]
    for part in PROSE_PARTS:
        pairs_by_part[part] = [("model", getattr(model, part)), ("local", getattr(local, part))]
    items, key = {}, {}
    for part, pairs in pairs_by_part.items():
        texts = sorted({text for _, text in pairs})
        for number, text in enumerate(generator.sample(texts, len(texts)), 1):
            items[f"{part[0]}{number}"] = text
            key[f"{part[0]}{number}"] = [writer for writer, other in pairs if other == text]
    return items, key


def count_grades(
    writer: str, key: dict[str, list[str]], grades: dict[str, Any], labels: dict[str, str]
) -> Counter[str]:
    """Count the items, grades and conveyed labels of `writer` in one session, by id prefix."""
    count, conveyed = Counter[str](), set()
    for item_id in (item_id for item_id, writers in key.items() if writer in writers):
        entry = grades[item_id]
        grade, label_ids = (entry, None) if isinstance(entry, str) else entry
        count.update([f"{item_id[0]} kept", f"{item_id[0]} {grade}"])
        if grade == "good" and label_ids:
            conveyed.update([label_ids] if isinstance(label_ids, str) else label_ids)
    for label_id in filter(lambda label_id: label_id[0].isupper(), labels):
        count[f"{label_id[0].lower()} labels"] += 1
        count[f"{label_id[0].lower()} found"] += int(label_id in conveyed)
    return count


def print_scores(output_directory: Path) -> None:
    """Print each writer's recall and precision over the graded sessions."""
    counts = {writer: Counter[str]() for writer in WRITERS}
    grade_files = sorted((output_directory / "grades").glob("*.json"))
    for path in grade_files:
        grades = json.loads(path.read_bytes())
        key = json.loads((output_directory / "key" / path.name).read_bytes())
        labels = json.loads((output_directory / "judge" / path.stem / "labels.json").read_bytes())
        if missing := key.keys() - grades.keys():
            raise SystemExit(f"{path} has no grade for {', '.join(sorted(missing))}.")
        for writer, count in counts.items():
            count.update(count_grades(writer, key, grades, labels))
    print(f"{len(grade_files)} sessions")
    for writer, count in counts.items():
        for part in (*JUDGED_KINDS, *PROSE_PARTS):
            cells = []
            for measure, top, bottom in ITEM_MEASURES if part in JUDGED_KINDS else PROSE_MEASURES:
                numerator, denominator = count[f"{part[0]} {top}"], count[f"{part[0]} {bottom}"]
                share = numerator / max(denominator, 1)
                cells.append(f"{measure} {share:.0%} ({numerator}/{denominator})")
            print(f"{writer:<6} {part:<11} {', '.join(cells)}")


def main() -> None:
    """Run the step named on the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    for step in ("requests", "items", "score"):
        step_parser = steps.add_parser(step)
        if step != "score":
            step_parser.add_argument("corpus", type=Path, metavar="CORPUS")
            step_parser.add_argument("--seed", type=int, default=1)
        step_parser.add_argument("output_directory", type=Path, metavar="OUT")
    steps.choices["requests"].add_argument("--count", type=int, default=30)
    args = parser.parse_args()
    if args.step == "requests":
        write_requests(args.corpus, args.output_directory, args.count, args.seed)
    elif args.step == "items":
        write_items(args.corpus, args.output_directory, args.seed)
    else:
        print_scores(args.output_directory)


if __name__ == "__main__":
    main()
