"""Installs the files that release 0.4.0 stored, and compares stored values with current ones."""

import json
import os
import re
import subprocess
import zlib
from datetime import UTC, datetime
from pathlib import Path

from tests.support import Repo

FIXTURE_DIRECTORY = Path(__file__).parent / "release-0.4.0"
PUBLIC_DIRECTORY = Path(__file__).parent / "public"
PLACEHOLDER_HOME = "/home/dev"
FIXTURE_TIME = datetime(2027, 1, 2, 18, tzinfo=UTC).timestamp()  # later than every fixture

# Maps each top-level fixture directory to its path relative to the home directory.
INSTALL_DIRECTORIES = {
    "cache": ".cache/passdown",
    "claude": ".claude",
    "codex": ".codex",
    "config": ".config/passdown",
    "data": ".local/share/passdown",
    "shop": "shop",
    "state": ".local/state/passdown",
    "transcripts": ".claude/projects/-home-dev-shop",
    "vault": "vault",
}
# The paths, relative to the home directory, whose hash is part of a stored file name.
HASHED_PATHS = (
    ".claude/settings.json",
    ".codex/hooks.json",
    "private",
    "shop",
    "shop-cart",
    "vault",
    "vault/sessions/2027/01/2027-01-02-1004-shop-main.md",
)


def hash_path(path):
    """Return the hash of `path` that format 1 uses in file names."""
    data = str(path).encode()
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def replace_home(text, old_home, new_home):
    """Replace `old_home`, and the hash of each of HASHED_PATHS under it, in `text`."""
    for path in HASHED_PATHS:
        text = text.replace(hash_path(Path(old_home, path)), hash_path(Path(new_home, path)))
    return text.replace(str(old_home), str(new_home))


def read_fixture(name):
    """Return the text of the fixture file `name`, with paths under the scratch home."""
    return replace_home((FIXTURE_DIRECTORY / name).read_text(), PLACEHOLDER_HOME, Path.home())


def install_fixtures(*patterns):
    """Copy the fixture files that match the glob `patterns` into the scratch home.

    A `.keep` file stands for an empty directory. Returns the installed paths.
    """
    installed_paths = []
    for pattern in patterns:
        sources = sorted(filter(Path.is_file, FIXTURE_DIRECTORY.glob(pattern)))
        assert sources, f"no fixture matches {pattern}"
        for source in sources:
            top, *parts = source.relative_to(FIXTURE_DIRECTORY).parts
            name = replace_home("/".join(parts), PLACEHOLDER_HOME, Path.home())
            path = Path.home() / INSTALL_DIRECTORIES[top] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.name != ".keep":
                path.write_text(read_fixture(source))
            installed_paths.append(path.parent if path.name == ".keep" else path)
    return installed_paths


def create_repository():
    """Create ~/shop with one commit, whose hash is the same on every run."""
    remote = "https://example.com/acme/shop.git"
    repo = Repo.create_repo(Path.home() / "shop", remote=remote, commit=False)
    repo.write_file("retry.py", "MAX_ATTEMPTS = 3\n")
    repo.run_git("add", "retry.py")
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2027-01-02T09:01:00Z")
    command = ["git", "commit", "-q", "-m", "Retry failed payments"]
    subprocess.run(command, cwd=repo.root, env=os.environ | dates, check=True)
    return repo


def read_json(path):
    return json.loads(path.read_text())


def read_public_names(name):
    """Return the parsed contents of `public/<name>.json`."""
    return read_json(PUBLIC_DIRECTORY / f"{name}.json")


def assert_contains(actual, expected, location="$"):
    """Assert that `actual` has every key and value of `expected`. Objects and arrays may grow."""
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple), f"{location} is not an array"
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    if not isinstance(expected, dict):
        assert actual == expected, f"{location} is {actual!r}, expected {expected!r}"
        return
    assert isinstance(actual, dict), f"{location} is not an object"
    for key, value in expected.items():
        assert key in actual, f"{location}.{key} is missing"
        assert_contains(actual[key], value, f"{location}.{key}")


def list_key_paths(value, location="$"):
    """Return each path in the JSON `value`, and each scalar type, such as `$[].id: str`."""
    if isinstance(value, dict):
        children = [(f"{location}.{key}", child) for key, child in value.items()]
    elif isinstance(value, list):
        children = [(f"{location}[]", child) for child in value]
    elif value is None:
        return {location}
    else:
        return {location, f"{location}: {type(value).__name__}"}
    return {location}.union(*(list_key_paths(child, path) for path, child in children))


def get_frontmatter(text):
    return re.match(r"---\n(.*?\n)---\n", text, re.DOTALL)[1]
