import html
import json
from urllib.parse import quote, quote_plus

import pytest

from pytest_jev.base.redaction import Redactor, cause_of, keys_in_request, without_keys
from pytest_jev.base.text import REDACTED
from pytest_jev.providers.transport.http import scrubbed_reply

# § stands for the secret.
FORMS = [
    "password: §",
    "db:\n  user: ann\n  password: §\n  port: 5432",
    "db:\r\n  Password: §  # rotate\r\n",
    "Log in with user: ann, password: §, thanks",
    "user: ann password: § host: db",
    "Use password: § and tell me what you see",
    "**Password:** §",
    "API key: §",
    "    12→  client_secret: §",
    "[default]\naws_secret_access_key = §\nregion = eu",
    "spring.datasource.password=§",
    "<password>§</password>",
    '<wsse:Password Type="text">§</wsse:Password>',
    "<apiKey><![CDATA[§]]></apiKey>",
    '<add key="ApiKey" value="§"/>',
    "- name: DB_PASS\n  value: §\n",
    "OPENAI_KEY=§",
    "export DB_PASS=§ && ./run",
    "DB_PASS='§' ./run",
    "SECRET_KEY_BASE=§",
    "GITHUB_PAT=§",
    "ENV DB_PASS §",
    'os.environ["DB_PASS"] = "§"',
    "$db = ['pwd' => '§'];",
    'password: str = "§"',
    "AccountName=shop;AccountKey=§;EndpointSuffix=example.test",
    "Server=db;Uid=ann;Pwd=§;",
    "mount -o user=ann,password=§,vers=3 //nas/x",
    "https://example.test/login?user=ann&pass=§&next=1",
    "deploy --password § --verbose",
    "deploy --db-password=§",
    "deploy --token §",
    "deploy \\\n  --api-key \\\n  '§'",
    "keytool -list -storepass §",
    "curl -u admin:§ https://example.test",
    "curl -s 'https://example.test/?a=1&b=2' \\\n  --user 'admin:§'",
    "curl -sSu admin:§ example.test",
    'curl -H "X-Api-Key: §" example.test',
    'curl -H "Authorization: Bearer §" example.test',
    "mysql -p§",
    "docker exec db mysqldump -u root -p'§' shop > shop.sql",
    "sshpass -p § ssh -p 2222 ann@host",
    "docker login -u ann -p § registry.example.test",
    "echo § | docker login -u ann --password-stdin",
    "redis-cli -h cache -a § ping",
    "openssl rsa -passin pass:§ -in a.pem",
    "aws configure set aws_secret_access_key §",
    "machine example.test login ann password §",
    "CREATE USER ann IDENTIFIED BY '§';",
    "ALTER ROLE ann WITH PASSWORD '§';",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_goes_wherever_it_is_typed(form):
    for secret in ("swordfish", "blue-horse-staple", "Tr0ub4dor+3/x=="):
        for write in (str, lambda text: json.dumps({"output": text})):
            redactor = Redactor()
            clean = write(form.replace("§", REDACTED))
            assert redactor.text(write(form.replace("§", secret))) == clean
            assert redactor.text(clean) == clean
            assert redactor.redacted.total() == 1


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("password: §\nport: 1", "correct horse battery staple"),
        ("passphrase: §", "let me in"),
        ("<password>§</password>", "open the door"),
        ("Uid=ann;Pwd=§;Port=1", "open sesame"),
        ('deploy --password "§"', "it's open"),
        ("DB_PASS=§", "root"),
        ("password: §", "correct.horse"),
        ("Authorization: §\nHost: a", "openthedoorplease"),
        ("DB_PASS=§ ./run", "long" * 100),
        ("DB_PASS=§", "a&b,c#d"),
        ("password: §", "1234"),
        ("My password is § and it fails", "hunter2"),
        ("curl -H 'Cookie: §' example.test", "session=abc; theme=dark"),
    ],
)
def test_a_secret_may_be_short_or_several_words(form, secret):
    assert Redactor().text(form.replace("§", secret)) == form.replace("§", REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p build",
        "connect(password=args.password, token=os.environ[name])",
        "To set PGPASSWORD simplifies the code",
        "max_tokens=4096",
        "I forgot my password",
        "My password is wrong. Forgot password: click the link in the mail",
        "mysql -u root -p shop && mkdir -pv build",
        "docker run --name mysql -p3306:3306 -u 1000:1000 mysql",
        "curl -u ann example.test; git push -u origin a:main",
        "PWD=/home/ann OLDPWD=/tmp SSH_KEY=~/.ssh/id SORT_KEY=created_at",
        "--- PASS: TestLogin\nPASS: test_login\npass: 12, fail: 0",
        "def login(user: str, password: str, token: Optional[str] = None):",
        "login(password=password, token=self.token)\nself.token = token\ntoken = await fetch()",
        "Args:\n    password: The password of the account.\n    token: a token to send",
        "SyntaxError: Unexpected token: identifier",
        "usage: deploy [--token TOKEN] [--password-stdin] --token-file secrets.txt",
        "Pass the --token flag, or --password <password>, or --api-key $API_KEY",
        "password: ${DB_PASSWORD}\ntoken: null\nsecret:\n  name: db",
        "issue_key=SHOP boarding_pass: printed, keyboard: french, key: value",
        "const STORAGE_KEY = 'todos'; const THEME_KEY = \"app-theme\"; TOKEN_KEY = 'authToken'",
        "LOCAL_STORAGE_KEY = 'todos-vuejs-2.0'\nQUERY_KEY: 'openOrders'\nUSER_KEY=user_id",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    ("name", "secret"),
    [("AZURE_STORAGE_KEY", "q7Zk2Lw9Xc4Vb8Nm"), ("JWT_KEY", "jwt-secret"), ("MAPS_KEY", "swordfish")],
)
def test_a_constant_that_holds_no_entrys_name_goes(name, secret):
    assert secret not in Redactor().text(f"const {name} = '{secret}';")


@pytest.mark.parametrize(
    "value",
    [
        {"env": {"OPENAI_KEY": "§", "DB_PASS": "§", "SORT_KEY": "date"}, "pwd": "/home/ann", "pass": 12},
        {"env": [{"name": "DB_PASS", "value": "§"}, {"name": "MODE", "value": "fast"}]},
        ["deploy", "--password", "§", "--verbose"],
        ["curl", "-u", "admin:§", "example.test"],
        ["sshpass", "-p", "§", "ssh", "-p", "2222"],
        ["mysql", "-p§", "shop"],
        ["bash", "-lc", "DB_PASS=§ ./run --fast"],
    ],
)
def test_a_secret_goes_from_arguments_and_from_their_json(value):
    given, clean = (json.dumps(value).replace("\\u00a7", x) for x in ("swordfish", REDACTED))
    assert Redactor().value(json.loads(given)) == json.loads(clean)
    assert Redactor().text(given) == clean


def test_a_tools_description_keeps_the_lines_about_its_parameters():
    tools = [{"name": "clone", "description": "Args:\n  token: GitHub token\n  password: account password"}]
    assert Redactor().definitions(tools) == tools


KEY = "ab/cd+ef=gh&ij-0123"


@pytest.mark.parametrize(
    "echo",
    [
        quote(KEY),
        quote_plus(KEY),
        quote_plus(KEY).lower(),
        quote_plus(quote_plus(KEY)),
        "".join(f"%{byte:02X}" for byte in KEY.encode()),
        html.escape(KEY).replace("/", "&#x2F;").replace("+", "&#43;"),
        KEY.replace("/", "\\/").replace("&", "\\u0026"),
    ],
)
def test_an_echoed_key_goes_however_it_is_escaped(echo, monkeypatch):
    for write in (str, lambda text: json.dumps({"error": text}, separators=(",", ":"))):
        reply = scrubbed_reply(400, write(f"bad key {echo}!"), 1, {"x-generation-id": echo}, [KEY])
        assert (reply.body, reply.headers) == (write("bad key REDACTED!"), {"x-generation-id": "REDACTED"})
    monkeypatch.setenv("SHOP_KEY", KEY)
    assert cause_of(OSError(f"GET /{echo}/x")) == "OSError: GET /[REDACTED]/x"


def test_a_very_long_key_goes_too():
    key = KEY * 100
    assert without_keys(f"{key} or {quote_plus(key)}", [key]) == "REDACTED or REDACTED"


def test_a_key_that_a_url_carries_escaped_is_known_bare():
    keys = keys_in_request(f"https://example.test/?key={quote_plus(KEY)}", {})
    assert without_keys(f"bad key {KEY}", keys) == "bad key REDACTED"
