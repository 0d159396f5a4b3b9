"""Fake secrets, assembled at run time so that no scanner finds one in this file."""

import base64
import random
import string

ALNUM = string.ascii_letters + string.digits
UPPER = string.ascii_uppercase + "234567"
HEX = "0123456789abcdef"


def generate_secrets(seed=1):
    """Return pairs of a text and the secret in it. Every secret is different."""
    rng = random.Random(seed)

    def generate_text(count, alphabet=ALNUM):
        return "".join(rng.choices(alphabet, k=count))

    def generate_password():
        prefix = generate_text(4) + generate_text(1, string.digits)
        return f"{prefix}{generate_text(4, string.ascii_lowercase)}7{generate_text(3)}"

    def encode_base64(text):
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    digits = string.digits
    claims = encode_base64(f'{{"sub":"{generate_text(12)}"}}')
    vendor_keys = [
        "gh" + "p_" + generate_text(36),
        "gh" + "o_" + generate_text(36),
        "gh" + "s_" + generate_text(36),
        "github" + "_pat_11" + generate_text(20) + "_" + generate_text(59),
        "gl" + "pat-" + generate_text(20),
        "sk-" + "ant-api03-" + generate_text(93) + "AA",
        "sk-" + "proj-" + generate_text(74) + "T3Blbk" + "FJ" + generate_text(74),
        "sk-" + generate_text(48),
        "sk_" + "live_" + generate_text(24),
        "AK" + "IA" + generate_text(16, UPPER),
        "AI" + "zaSy" + generate_text(33),
        "xo" + f"xb-{generate_text(12, digits)}-{generate_text(13, digits)}-{generate_text(24)}",
        "np" + "m_" + generate_text(36),
        "h" + "f_" + generate_text(34, string.ascii_letters),
        "S" + f"G.{generate_text(22)}.{generate_text(43)}",
        "py" + "pi-AgEIcHlwaS5vcmc" + generate_text(70),
        "do" + "p_v1_" + generate_text(64, HEX),
        "shp" + "at_" + generate_text(32, HEX),
        ".".join([encode_base64('{"alg":"HS256","typ":"JWT"}'), claims, generate_text(43)]),
    ]
    pairs = [(f"Try it with {key} and tell me.", key) for key in vendor_keys]

    passwords = [
        "psql postgres://app:{}@db.example.com:5432/shop",
        "REDIS_URL=redis://:{}@localhost:6379/0",
        "git clone https://dev:{}@git.example.com/acme/shop.git",
        "mysql -u root -p{} shop",
        "mysqldump -h db -u root -p'{}' shop > shop.sql",
        "PGPASSWORD={} psql -h db",
        'export DB_PASSWORD="{}"',
        "SMTP_PASS={}",
        "deploy --password {} --verbose",
        "deploy --db-password={}",
        "sshpass -p {} ssh dev@host",
        "docker login -u dev -p {} registry.example.com",
        "redis-cli -h cache -a {} ping",
        "curl -s -u admin:{} https://example.com/api",
        "openssl pkcs12 -export -passout pass:{}",
        "keytool -list -storepass {}",
        "CREATE USER app IDENTIFIED BY '{}';",
        "ALTER ROLE app WITH PASSWORD '{}';",
        "Server=db;User Id=sa;Password={};Encrypt=true",
        '{{"user": "app", "password": "{}"}}',
        "database:\n  password: {}\n  port: 5432",
        "machine example.com login dev password {}",
        "The password is {}.",
        "the password for the staging database is `{}`, thanks",
        "I changed the admin password to {} yesterday",
        "**Password:** {}",
        "user: dev, pw: {}",
        "Use {} as the admin password.",
        "The shared secret is {}",
        "<password>{}</password>",
        'monkeypatch.setenv("DB_PASSWORD", "{}")',
        "htpasswd -bc users dev {}",
        "echo '{}' | sudo -S ls",
        "echo {} | docker login -u dev --password-stdin",
        "gh secret set DEPLOY --body {}",
        "DB_PASSWORD_PROD={}",
        "DB_PASS_2={}",
        "  db_password_staging: {}",
        "postgres://dev@example.com:{}@db/shop",
        "- name: DB_PASSWORD\n  value: {}",
        '{{"name": "SMTP_PASSWORD", "value": "{}"}}',
        "The password is:\n{}",
        "here is the admin password:\n\n```\n{}\n```",
    ]
    pairs += [(text.format(value := generate_password()), value) for text in passwords]

    tokens = [
        "curl -H 'Authorization: Bearer {}' https://example.com",
        'curl -H "X-Api-Key: {}" https://example.com',
        "Authorization: Basic {}",
        "Cookie: session={}",
        "https://example.com/hook?access_token={}&page=2",
        "https://example.com/blob?sv=2&sig={}",
        "git remote add origin https://{}@git.example.com/shop.git",
        "export ACME_API_KEY={}",
        "aws_secret_access_key = {}",
        "SECRET_KEY_BASE={}",
        'client_secret: "{}"',
        "//registry.example.com/:_authToken={}",
        "vault login --token {}",
        "My API key is {}",
        "My API key is:\n{}",
        "Use this token:\n\n  {}",
        "Cookie: theme=dark; sessionid={}",
        "Cookie: _ga=GA1.2.1234567.7654321; lang=en; sid={}; a=1",
        "API_KEY_2={}",
        "API_KEY_BILLING={}",
        "DB_PASSWORD_READ_REPLICA: '{}'",
        "AWS_SECRET_ACCESS_KEY_PROD={}",
        '"api_token_old": "{}"',
        "- name: ACME_TOKEN\n  value: '{}'",
    ]
    pairs += [(text.format(value := generate_text(40)), value) for text in tokens]

    for kind in ("RSA ", "OPENSSH ", ""):
        lines = [generate_text(64, ALNUM + "+/") for _ in range(5)]
        label = f"{kind}PRIVATE " + "KEY-----"
        pairs.append(("\n".join([f"-----BEGIN {label}", *lines, f"-----END {label}"]), lines[-1]))
    return pairs
