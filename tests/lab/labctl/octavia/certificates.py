"""The authority by which Octavia and its amphorae know each other."""

from pathlib import Path

from .. import layout, process

_REQUEST = "openssl", "req", "-x509", "-newkey", "rsa:2048", "-days", "30"


def create(home: Path) -> None:
    """Writes ca.pem, ca.key and client.pem. One authority signs for both sides."""
    home.mkdir(parents=True, exist_ok=True)
    authority, key, secret = home / "ca.pem", home / "ca.key", f"pass:{layout.PASSWORD}"
    process.output(
        *_REQUEST, "-subj", "/CN=octavia", "-passout", secret, "-keyout", key, "-out", authority
    )
    signer = "-CA", authority, "-CAkey", key, "-passin", secret
    client = "-subj", "/CN=controller", "-addext", "basicConstraints=CA:FALSE", "-noenc"
    (home / "client.pem").write_text(process.output(*_REQUEST, *signer, *client, "-keyout", "-"))
