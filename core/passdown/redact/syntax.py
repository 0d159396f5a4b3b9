"""Candidates that syntax alone identifies: command options, URLs, headers and key formats."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple


class Context(IntEnum):
    """How strongly the surrounding text implies a credential. The number is its score."""

    NONE = 0
    WEAK = 1  # near the word "token"
    MEDIUM = 2  # assigned to `token`, or near the word "password"
    STRONG = 3  # assigned to `password`
    LITERAL = 4  # the same, and plainly a literal: quoted, or a whole line of configuration
    CERTAIN = 5  # syntax that holds nothing but a password: `user:VALUE@host`
    FORMAT = 20  # the value's own format identifies it: a private key, a provider's token


class Candidate(NamedTuple):
    """The character range of a possible secret, and the score of its context."""

    start: int
    end: int
    context: Context


# In each of these, the last group that matches is the value.
QUOTED_VALUE = (
    r"""\\"([^"\\\n]{1,2000})\\"|"((?:[^"\\\n]|\\.){1,2000})"|'([^'\n]{1,2000})'"""
    r"|[“„«「\u2018] ?([^”“»」\u2019\n]{1,200}?) ?[”“»」\u2019]"
)
# Printable ASCII other than quotes, and accented letters. Chinese text has no space before a value.
VALUE_CHARACTER = r"[!#-&(-_a-~À-ɏ…•]"
SHELL_WORD = rf"""(?:{QUOTED_VALUE}|([^\s"'`;|]{{1,2000}}?)(?=[,.)]?(?:[\s"'`;|]|&&|$)))"""


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile and cache `pattern`, case-insensitive and in ASCII mode, which compiles faster."""
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def get_line_prefix(text: str, index: int, max_length: int = 60) -> str:
    """Return at most `max_length` characters that precede `index` on its line."""
    return text[max(index - max_length, 0) : index].rpartition("\n")[2]


class SyntaxRule(NamedTuple):
    """A regex that captures a possible secret, tried at each occurrence of one of its cues."""

    cues: str  # lower-case, with ~ for a space; `pattern` is matched where one starts
    pattern: str  # the last group that matches is the value
    context: Context


_SAME_COMMAND = r"(?:[^\n|;&]|\\\n){0,300}?"
_USER = r"(?:[\w.@$\\/{}-]{0,99}:|[\w.\\/-]{1,99}%)"
_USER_AND_PASSWORD = rf"""(?:"{_USER}([^"\n]+)"|'{_USER}([^'\n]+)'|{_USER}{SHELL_WORD})"""
_OPTION_VALUE = rf"(?!-|\d+(?::\d+)?\s){SHELL_WORD}"
# Programs, and the pattern of the option after which each takes a password.
_PASSWORD_OPTIONS = {
    "mysql mariadb": "-p",
    "7z rar": "-h?p",
    "sshpass": "-p ?",
    "mongo mosquitto_ cqlsh useradd usermod": "(?:-P|-p) +",
    "redis-cli valkey-cli": "-a +",
    "sqlcmd bcp isql osql zip ipmitool": "-P *",
    "ldap add-generic-password add-internet-password": "-w +",
    "ssh-keygen": "-[NP] +",
    "snmp": "-[cAX] +",
    "openssl": "-[kK] +",
}
# Programs, and the pattern of the arguments before their positional password.
_PASSWORD_ARGUMENTS = {
    "htpasswd": r" -\w*b\w*(?: \S+){2}",
    "add_user change_password wpa_passphrase": r" \S+",
}
_QUOTED_PHRASE = r"""["'](\w{1,30}(?:[ -]\w{1,30}){1,23})["']"""
_ARGUMENT = r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w.$]{1,40}),\s{0,20}"""
# Functions, and the number of arguments before their positional password.
_PASSWORD_PARAMETERS = {
    "login( signin( sign_in( authenticate( basicauth( digestauth( networkcredential(": 1,
    "wifi.begin(": 1,
    "getconnection( mysqli( mysqli_connect( mysql_connect( pdo( sequelize( plainauth(": 2,
    "objects.create_user( create_superuser(": 2,
    "bcrypt.hash( bcrypt.hashsync( hashpw( password_hash( set_password( make_password(": 0,
}

SYNTAX_RULES = (
    *(
        SyntaxRule(
            programs,
            rf"[\w.-]{{2,30}}(?= ){_SAME_COMMAND} (?-i:{option}){_OPTION_VALUE}",
            Context.CERTAIN,
        )
        for programs, option in _PASSWORD_OPTIONS.items()
    ),
    *(
        SyntaxRule(programs, rf"\w+{arguments} {_OPTION_VALUE}", Context.LITERAL)
        for programs, arguments in _PASSWORD_ARGUMENTS.items()
    ),
    *(
        SyntaxRule(
            functions,
            rf"[\w.]+\(\s{{0,20}}(?:{_ARGUMENT}){{{count}}}b?(?:{value})\s{{0,20}}[,)]",
            context,
        )
        for functions, count in _PASSWORD_PARAMETERS.items()
        for value, context in ((QUOTED_VALUE, Context.LITERAL), (_QUOTED_PHRASE, Context.CERTAIN))
    ),
    # A browser test that types into a password field.
    SyntaxRule(
        "pass",
        r"""password\]?["'](?:\)\.(?:fill|type|send_?keys)\(|(?<=[#=]password["']), ?"""
        rf"""|(?<=\]["']), ?)(?:{QUOTED_VALUE})\)""",
        Context.LITERAL,
    ),
    SyntaxRule("login", rf"login(?= ){_SAME_COMMAND} -p +{_OPTION_VALUE}", Context.STRONG),
    # Any program that is given a user and then `-p`.
    SyntaxRule(
        "-u",
        rf"(?<= )-u(?:ser(?:name)?)? ?\w\S{{0,60}} {_SAME_COMMAND}(?<= )-[pw] ?{_OPTION_VALUE}",
        Context.STRONG,
    ),
    SyntaxRule(
        "curl smbclient rpcclient lftp",
        rf"\w+(?= ){_SAME_COMMAND} (?:-[a-z]*u ?|--(?:proxy-)?user[ =]){_USER_AND_PASSWORD}",
        Context.CERTAIN,
    ),
    SyntaxRule("-u -a", rf"(?<=[ -])-(?:u|a|user|auth)[ =]{_USER_AND_PASSWORD}", Context.MEDIUM),
    SyntaxRule("-u", r"""-u(?:ser)? ["']?([\w-]{1,200}):["']?(?!\S)""", Context.MEDIUM),
    SyntaxRule(
        "http~ https~", rf"https? (?:\S+ )?(?:-a|--auth) {_USER_AND_PASSWORD}", Context.CERTAIN
    ),
    SyntaxRule("-u", rf"-u \w+,{SHELL_WORD}", Context.MEDIUM),
    SyntaxRule(
        "u: user", rf"(?<![a-z])u(?:ser)?: ?\S{{1,60}}\s[ /]{{0,3}}p: ?{SHELL_WORD}", Context.STRONG
    ),
    SyntaxRule("/user", rf"/user:\S+ {SHELL_WORD}", Context.STRONG),
    SyntaxRule("net~use", rf"net use(?:r|(?: \w:)?) \S+ {SHELL_WORD}", Context.STRONG),
    SyntaxRule(
        "echo printf",
        rf"""\w+ (?:-[ne] |['"]?%s['"]? )?{SHELL_WORD} ?\| ?(?:sudo (?:-\w )?(?-i:-k?S)|kinit"""
        rf"|{_SAME_COMMAND}(?:--password-stdin|--with-token|--passphrase-fd|passwd --stdin"
        r"|secrets? (?:create|put|set)|cryptsetup))",
        Context.CERTAIN,
    ),
    SyntaxRule(
        "echo", r"""echo ["']?[\w.-]+:([^\s"']+)["']? ?\| ?(?:sudo )?chpasswd""", Context.CERTAIN
    ),
    SyntaxRule(
        "echo", r"""echo (?:-n )?["']?[\w.-]+:([^\s"']+)["']? ?\| ?base64""", Context.STRONG
    ),
    SyntaxRule(
        "secret",
        rf"secrets? (?:set|create|put){_SAME_COMMAND} (?:-b|--body|--value)[ =]{SHELL_WORD}",
        Context.LITERAL,
    ),
    SyntaxRule("pass", rf"pass(?:in|out|word)? pass:{SHELL_WORD}", Context.CERTAIN),
    SyntaxRule(
        "securestring", rf"securestring (?:-\w+ ){{0,3}}(?:{QUOTED_VALUE})", Context.CERTAIN
    ),
    SyntaxRule("identified", rf"identified (?:with \w+ )?by (?:{QUOTED_VALUE})", Context.CERTAIN),
    SyntaxRule("identified", rf"(?-i:IDENTIFIED BY) {SHELL_WORD}", Context.STRONG),
    SyntaxRule("identified", rf"identified by {SHELL_WORD}(?=;)", Context.STRONG),
    SyntaxRule("auth", rf"(?<![\w-])(?-i:AUTH)(?: [a-z]+)? {SHELL_WORD}", Context.MEDIUM),
    SyntaxRule("pass secret", rf"(?:password|secret) [07] {SHELL_WORD}", Context.STRONG),
    SyntaxRule(
        "admin root user :587 :465",
        r"(?:(?<![\w/.-])(?:admin|root|user)|:\d+ [\w.@]+)(?::| / )"
        rf"(?![\w.-]*[/:]|[\da-f-]+\b){SHELL_WORD}",
        Context.MEDIUM,
    ),
    SyntaxRule(
        "client( openai( fernet( .sign( crypt( jwt.encode( jwt.decode(",
        rf"""[\w.]+\((?:[\w.{{}}: ]{{1,40}}, ?)?b?(?:{QUOTED_VALUE})""",
        Context.MEDIUM,
    ),
    SyntaxRule("/bot", r"/bot\d+:([\w-]{30,})", Context.WEAK),
    SyntaxRule(
        "://",
        r"""://[^\s:/"'`]{0,200}:(?!\d+[/?#])([^\s"'`/]{1,500}|[^\s"'`@]{1,200})@(?=[\w\[$])""",
        Context.CERTAIN,
    ),
    SyntaxRule("://", r"://([\w-]{16,500})(?::[\w-]{0,20})?@", Context.WEAK),
    SyntaxRule(
        "hooks webhook",
        r"\w+(?:\.[\w.]+)?/(?:[\w@-]{1,80}/){0,6}([\w-]{20,200})(?![\w./-]*\w)",
        Context.WEAK,
    ),
    SyntaxRule(
        "sig code appid",
        r"(?<=[?&-])(?:sig|signature|code|appid)=([\w%+/=.~-]{12,})",
        Context.MEDIUM,
    ),
    SyntaxRule(
        "auth",
        r"""authorization\\?["']?\]? ?(?:=>|[:=, ]) ?\\?["'`]?(?:[a-z][a-z0-9-]{1,20} +)?"""
        r"([\w.~+/=:|-]{8,})(?<![.:])",
        Context.STRONG,
    ),
    SyntaxRule("basic", r"(?-i:Basic) ([a-z0-9+/]{16,}=*)(?![\w.-])", Context.WEAK),
    SyntaxRule("akia asia", r"(?-i:\b(A[KS]IA[A-Z0-9]{16})\b)", Context.FORMAT),
    SyntaxRule("eyj", r"(?-i:(?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*))", Context.FORMAT),
    # The scanner checks lengths and checksums, so it misses a token that was truncated.
    SyntaxRule(
        "sk- sk_ rk_live_ ghp_ gho_ ghs_ github_pat_ glpat- xox whsec_",
        r"(?-i:(?<![A-Za-z0-9])(?:[rs]k_|gh[pos]_|github_pat_|glpat-|xox[a-z]-|sk-|whsec_)"
        r"(?=[\w-]{0,60}\d)[\w-]{16,})",
        Context.MEDIUM,
    ),
    SyntaxRule(
        "-----begin",
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?=[^\x1e]{0,200}?[a-z0-9+/]{20})"
        r"(?:(?:[^\x1e-]++|-(?!----)){0,200}+-----END [A-Z0-9 ]*-----"
        r"|(?:(?:\s|\\[nr])++(?:[\w-]+: .*|[a-z0-9+/=]{16,}|[a-z0-9+/=]+(?=\n|$)))*)",
        Context.FORMAT,
    ),
    SyntaxRule(
        ":5432: :5433: :6432: :*:",
        r":(?:\d+|\*):(?:[\w*-]+:){1,2}(?<!:\d:)(\S{1,200})(?=[\n\"']|$)",
        Context.STRONG,
    ),
)

_COOKIE_HEADER = r"""(?:cookies?\\?["']?(?: ?[:=,] ?| )|-b )\\?["']?(?=[\w.-]+=)"""
_COOKIE_PAIR = r"""([\w.-]{1,80})=([^\s"'`;\\]{1,4000})(?:; ?)?"""
_COOKIE_NAME = r"sess|sid|auth|token|jwt|remember|login|key|secret|[cx]srf"
_USER_INFO = re.compile(
    r"""(?:^|[\s"'`=(]|thin:)[\w.-]{2,40}([:/])([^\s"'`/\\@][^\s"'`/\\]{3,})$"""
)


def find_cookie_values(text: str, index: int) -> Iterator[Candidate]:
    """Yield the values in the cookie header or option that starts at `index`."""
    match = compile_pattern(_COOKIE_HEADER).match(text, index)
    while match and (match := compile_pattern(_COOKIE_PAIR).match(text, match.end())):
        is_credential = compile_pattern(_COOKIE_NAME).search(match[1])
        yield Candidate(*match.span(2), Context.STRONG if is_credential else Context.WEAK)


def find_connection_password(text: str, index: int) -> Iterator[Candidate]:
    """Yield the password in `user:VALUE@host` or `user/VALUE@host`, whose `@` is at `index`."""
    host = compile_pattern(
        r"@(?!sha\d|v?\d+(?:\.\d+){0,2}(?![\d.])|latest|main|master)(?:(tcp\(|unix\(|//)|[\w(])"
    ).match(text, index)
    start = max(index - 120, 0)
    if host and (match := _USER_INFO.search(text[start:index])) and "mailto:" not in match[0]:
        # `owner/package@tag` has the same form, but a package's name is in lower case.
        is_package = match[1] == "/" and match[2].islower() and "sql" not in text[start:index]
        context = Context.MEDIUM if is_package else Context.STRONG
        yield Candidate(start + match.start(2), index, Context.CERTAIN if host[1] else context)
