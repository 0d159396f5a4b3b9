import json

from passdown.install.setup import apply_setup_plan, plan_removal, plan_setup


def run_setup(*clients, **options):
    return apply_setup_plan(plan_setup(clients, **options))


def run_removal():
    return apply_setup_plan(plan_removal())


def load_json(path):
    return json.loads(path.read_text(encoding="utf-8-sig"))


def edit_json(path, change):
    value = load_json(path)
    change(value)
    path.write_text(json.dumps(value, indent=2))


def build_hook_group(command, **handler):
    return {"hooks": [{"type": "command", "command": command, **handler}]}


def list_hook_commands(path, event):
    return [hook["command"] for entry in load_json(path)["hooks"][event] for hook in entry["hooks"]]


def snapshot_home(home):
    """Return the content of each path in `home`, except for passdown's own directories."""
    paths = (p for p in home.rglob("*") if p.relative_to(home).parts[0] not in (".local", ".cache"))
    return {path: path.is_file() and path.read_bytes() for path in paths}
