"""Timestamps from an `openssl ts` authority on loopback, and SSH signatures."""

import base64
import calendar
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.forging import BundleCopy, DatabaseCopy

import ledger
from ledger.errors import BadInput, VerificationFailed

SETTINGS = """
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = authority.pem
signer_key = authority.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
"""


def run(folder, command, given=b""):
    done = subprocess.run(command.split(), cwd=folder, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "tsa.cnf").write_text(SETTINGS)
    for name in ("authority", "stranger"):
        run(
            folder,
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
            f" -subj /CN={name} -addext extendedKeyUsage=critical,timeStamping"
            f" -keyout {name}.key -out {name}.pem",
        )
    for name in ("author", "other"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
        public = (folder / f"{name}.pub").read_text()
        (folder / f"{name}.allowed").write_text(f"{name}@example.org {public}")
    return folder


@pytest.fixture(scope="module")
def authority(keys):
    class Stamper(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/confused":
                query = run(keys, "openssl ts -query -sha256 -cert", b"something else")
            (keys / "query").write_bytes(query)
            reply = run(keys, "openssl ts -reply -config tsa.cnf -queryfile query")
            self.send_response(503 if self.path == "/down" else 200)
            self.end_headers()
            self.wfile.write(b"<html>" if self.path == "/portal" else reply)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Stamper) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def attested(eventful, keys, authority, tmp_path_factory):
    folder = tmp_path_factory.mktemp("attested")
    DatabaseCopy(eventful.folder, folder / ".ledger")
    with ledger.open(folder) as opened:
        made = opened.attest(tsa=f"{authority}/?key=hunter2", ssh_key=keys / "author")
        assert made["receipt"] == eventful.receipt
        opened.export("study", folder / "bundle")
    return folder


@pytest.fixture(
    params=[(DatabaseCopy, ".ledger"), (BundleCopy, "bundle")], ids=["database", "bundle"]
)
def copy(request, attested, tmp_path):
    kind, name = request.param
    return kind(attested / name, tmp_path / name)


def test_the_reviewers_anchors_vouch_for_time_and_author(copy, keys, eventful):
    anchors = {"tsa_ca": keys / "authority.pem", "allowed_signers": keys / "author.allowed"}
    signature, stamp = copy.verify(**anchors)["attestations"]
    assert (signature["trusted"], signature["signer"]) == (True, "author@example.org")
    assert (stamp["trusted"], stamp["receipt"]) == (True, eventful.receipt)
    stamped = calendar.timegm(time.strptime(stamp["time"], "%Y-%m-%d %H:%M:%S UTC"))
    assert stamped == pytest.approx(copy.rows()[-1].body["time"], abs=30)
    assert stamp["stages"]["sequel/again"] == "frozen, not started"


def test_without_anchors_nothing_is_trusted(copy):
    found = copy.verify()["attestations"]
    assert [each["trusted"] for each in found] == [False, False]
    assert not [row for row in copy.rows() if b"hunter2" in (row.text or b"")]


@pytest.mark.parametrize(
    ("anchor", "file"), [("tsa_ca", "stranger.pem"), ("allowed_signers", "other.allowed")]
)
def test_an_anchor_that_vouches_for_nothing_fails(copy, bundle_copy_of_none, keys, anchor, file):
    with pytest.raises(VerificationFailed, match=r"vouches for no \w+ here \(row"):
        copy.verify(**{anchor: keys / file})
    with pytest.raises(VerificationFailed, match="none at all"):
        bundle_copy_of_none.verify(**{anchor: keys / file})


@pytest.fixture
def bundle_copy_of_none(eventful, tmp_path):
    return BundleCopy(eventful.bundle, tmp_path / "unattested")


@pytest.mark.parametrize("method", ["timestamp", "signature"])
def test_a_proof_does_not_carry_over_to_a_rewritten_chain(attested, tmp_path, method):
    copy = DatabaseCopy(attested / ".ledger", tmp_path / ".ledger")
    rows = copy.rows()
    proof = rows.last("attestation", "", method=method)
    rows[-2:] = [proof]
    rows.last("note").set(text="rewritten")
    copy.store(rows.redo())
    with pytest.raises(VerificationFailed, match="which is not this chain's"):
        copy.verify()
    proof.set(receipt=f"{rows[-2].seq}:{rows[-2].link.hex()}")
    copy.store(rows.redo())
    with pytest.raises(VerificationFailed, match=f"holds a false {method}"):
        copy.verify()


def test_a_backdated_token_is_false(attested, tmp_path):
    copy = DatabaseCopy(attested / ".ledger", tmp_path / ".ledger")
    rows = copy.rows()
    token = base64.b64decode(rows[-1].body["proof"]).replace(b"\x18\x0f20", b"\x18\x0f19", 1)
    rows[-1].set(proof=base64.b64encode(token).decode())
    copy.store(rows.redo())
    with pytest.raises(VerificationFailed, match="holds a false timestamp"):
        copy.verify()


def test_the_plain_tools_check_a_bundles_proofs(attested, keys):
    folder = attested / "bundle/attestations"
    (stamp,), (signature,) = folder.glob("*.tst"), folder.glob("*.sig")
    stamped = f"-data {stamp.stem}.txt -in {stamp.name} -token_in"
    assert b"OK" in run(folder, f"openssl ts -verify {stamped} -CAfile {keys}/authority.pem")
    signed = f"-f {keys}/author.allowed -I author@example.org -n prereg-ledger -s {signature.name}"
    message = signature.with_suffix(".txt").read_bytes()
    assert b"Good" in run(folder, f"ssh-keygen -Y verify {signed}", message)


def test_a_failed_request_writes_nothing(database_copy, keys, authority, eventful):
    with ledger.open(database_copy.path) as opened:
        for path in ("down", "portal", "confused"):
            with pytest.raises(BadInput, match="gave no timestamp"):
                opened.attest(tsa=f"{authority}/{path}", ssh_key=keys / "author")
        with pytest.raises(BadInput, match="starts with http"):
            opened.attest(tsa=(keys / "tsa.cnf").as_uri())
        with pytest.raises(BadInput, match="Cannot sign"):
            opened.attest(ssh_key=keys / "tsa.cnf")
        with pytest.raises(BadInput, match="Give --tsa URL"):
            opened.attest()
        assert opened.receipt() == eventful.receipt


def test_the_commands(database_copy, keys, project):
    there = ("--ledger", database_copy.path)
    assert (
        "was signed with SHA256:"
        in project.ledger("attest", "--ssh-key", keys / "author", *there).stdout
    )
    said = project.ledger("verify", "--allowed-signers", keys / "author.allowed", *there).stdout
    assert "author@example.org, trusted" in said
