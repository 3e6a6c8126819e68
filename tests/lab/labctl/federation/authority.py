"""The lab's certificate authority, which vouches for the agents' APIs."""

import threading
from pathlib import Path

from .. import process
from .plan import HOME

CERTIFICATE = HOME / "ca.pem"
_KEY = HOME / "ca.key"
_NEW = [
    "openssl",
    "req",
    "-x509",
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-noenc",
    "-days",
    "3650",
]
_lock = threading.Lock()


def issue(name: str, certificate: Path, key: Path) -> None:
    """For a server on the loopback interface."""
    with _lock:
        if not CERTIFICATE.exists():
            HOME.mkdir(parents=True, exist_ok=True)
            process.output(*_NEW, "-subj", "/CN=trefoil lab", "-keyout", _KEY, "-out", CERTIFICATE)
    process.output(
        *_NEW,
        *("-subj", f"/CN={name}", "-keyout", key, "-out", certificate),
        *("-CA", CERTIFICATE, "-CAkey", _KEY),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
    )
