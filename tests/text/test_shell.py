import pytest

from passdown.text.shell import split_shell_commands, split_shell_words


@pytest.mark.parametrize(
    ("line", "steps"),
    [
        ("a && b || c; d | e &\nf", ["a", "b", "c", "d", "e", "f"]),
        ("a 2>&1 | b &>log", ["a 2>&1", "b &>log"]),
        ("""a 'b; c' "d \\" && e" f\\;""", ["""a 'b; c' "d \\" && e" f\\;"""]),
        ("(cd a && b)", ["cd a", "b"]),
        ("a $(b | c $(d)) <(e; f)", ["a $(b | c $(d)) <(e; f)"]),
        ("# don't; a\nb c#d # it's; e\nf", ["b c#d", "f"]),
        ("a \\\n b", ["a \\\n b"]),
        ("cat <<'END-1' > a && b\nrm c; it's\nEND-1 not yet\nEND-1\nd", ["cat  > a", "b", "d"]),
        ("cat <<-EOF\r\n\trm a\r\n\tEOF\r\nb", ["cat", "b"]),
        ("cat <<EOF\nrm a", ["cat"]),
        ('a "$(cat <<EOF\nsay "b; c\nEOF\n)" && d "e" <<X\nf\nX', ['a "$(cat )"', 'd "e"']),
        ("grep 'cout << a' b\nc", ["grep 'cout << a' b", "c"]),
        ('a "b << c" <<<d\ne', ['a "b << c" <<<d', "e"]),
        ("echo $((1 << 3))\na", ["echo $((1 << 3))", "a"]),
    ],
)
def test_shell_line_is_split_into_commands(line, steps):
    assert split_shell_commands(line) == steps


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("""mv 'a b' "c > d" e\\ f""", ["mv", "a b", "c > d", "e f"]),
        ("rm a2 2>/dev/null >> 'my log' b 2>&1 &>c <d", ["rm", "a2", "b"]),
        ("rm a2>log", ["rm", "a2"]),
        ("mv a \\\n  b", ["mv", "a", "b"]),
        ("rm 'a", []),
    ],
)
def test_shell_command_is_split_into_arguments(step, words):
    assert split_shell_words(step) == words
