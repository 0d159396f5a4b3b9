"""Write sessions/_index.md, and a page for each repo, so that wikilinks resolve in Obsidian.

A page that you wrote or edited is never replaced. Delete one to have it written again."""

from argparse import ArgumentParser, Namespace

from passdown.text.sanitize import sanitize_text
from passdown.vault.hubs import write_hubs
from passdown_tui.project import open_current_index


def configure(parser: ArgumentParser) -> None:
    """Add the options of `passdown hubs` to `parser`."""
    parser.add_argument("--dry-run", action="store_true", help="list the pages and write nothing")


def run(args: Namespace) -> int:
    """Write the hub pages and print the outcome for each."""
    with open_current_index(all_projects=True) as (_, index):
        pages = write_hubs(index, dry_run=args.dry_run)
    verbs = {"written": "Would write" if args.dry_run else "Wrote", "current": "Up to date:"}
    for name, path, outcome in pages:
        skipped = f"Left {path or name} alone: {outcome.removesuffix('.')}."
        print(sanitize_text(f"{verbs[outcome]} {path}" if outcome in verbs else skipped))
    if not pages:
        print("There are no notes yet. `passdown backfill` imports past sessions.")
    return 0
