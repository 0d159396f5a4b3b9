"""Splits a shell command line into commands and arguments, without any expansion."""

import re
import shlex
from collections.abc import Callable

# These stay strings: compiling them takes a millisecond, and most runs need only some.
SHELL_QUOTED = r"""(?s:'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.)"""
_SHELL_COMMENT = r"(?<![^\s;&|(])#[^\n]*+"
_SUBSTITUTION = rf"[$<>]\((?:{SHELL_QUOTED}|[^()]|\([^()]*+\)){{0,4000}}+\)"
SHELL_WORD = rf"""(?:{SHELL_QUOTED}|{_SUBSTITUTION}|[^\s"'\\])++"""
_SHELL_PART = (
    rf"{_SHELL_COMMENT}|((?:{SHELL_QUOTED}|{_SUBSTITUTION}"
    r"|[<>]&|&>|[^;&|()\n#]|(?<=[^\s;&|(])#)++|[()])"
)
# Quoted text is skipped, unless it has a heredoc of its own, as in "$(cat <<EOF ...)".
_HEREDOC = rf"""(?msx)
    '[^']*+' | "(?:(?!\$\([^()\n]{{0,200}}<<)[^"\\]|\\.)*+" | \\. | (?-x:{_SHELL_COMMENT}) | <<<
  | <<-?[ ]*\\?(?P<quote>["']?)(?P<end>[^\W\d][\w-]*+)(?P=quote)(?P<rest>[^\n]*+)\n?+
    (?P<body>.*?) (?: ^[ \t]*+(?P=end)(?P<closing>\s*+\)"?|[ \t\r]*+$) | \Z )"""
_REDIRECTION = (
    rf"""\\\n|({SHELL_QUOTED})|(?:(?<!\S)\d++|&)?[<>]++&?[ ]*+(?:{SHELL_QUOTED}|[^\s<>])*+"""
)


def split_shell_commands(line: str, heredoc: Callable[[str], str] = lambda body: "") -> list[str]:
    """Return the commands in `line`, without comments. `heredoc` replaces each heredoc body."""
    return [part for part in split_shell_parts(line, heredoc) if part not in ("(", ")")]


def split_shell_parts(line: str, heredoc: Callable[[str], str] = lambda body: "") -> list[str]:
    """Return the commands in `line`, interleaved with the parentheses of subshells."""

    def replace_heredoc(match: re.Match[str]) -> str:
        if not match["end"]:
            return match[0]
        return heredoc(match["body"]) + match["rest"] + (match["closing"] or "").strip()

    if "<<" in line:
        line = re.sub(_HEREDOC, replace_heredoc, line)
    return list(filter(None, map(str.strip, re.findall(_SHELL_PART, line))))


def split_shell_words(command: str) -> list[str]:
    """Return the argv of `command` without redirections, or [] if a quote is unclosed."""
    try:
        return shlex.split(re.sub(_REDIRECTION, r"\1", command))
    except ValueError:
        return []
