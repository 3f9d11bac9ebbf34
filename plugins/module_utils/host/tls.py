"""A key with a certificate that signs itself."""

from __future__ import annotations

from ..runner import Runner


def make_certificate(runner: Runner, key_path: str, certificate_path: str) -> None:
    """It is trusted as that very certificate or not at all, so it does not run out."""
    request = ["openssl", "req", "-x509", "-nodes", "-days", "36500", "-subj", "/CN=muster", "-newkey", "ec"]
    runner.output([*request, "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key_path, "-out", certificate_path])
