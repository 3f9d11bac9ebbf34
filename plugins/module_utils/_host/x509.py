"""Keys and certificates, all as PEM text. `cryptography` is imported late, since a new host lacks it."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from .._core.errors import MusterError
from .._core.records import dataclass
from .network import is_ip_address

DAY = 86400
_CERTIFICATE = re.compile(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----")
_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----")


@dataclass(frozen=True)
class Certificate:
    text: str
    public_key: str
    names: frozenset[str]
    ends: int
    subject: bytes
    issuer: bytes
    # Tells two authorities of one name apart. Empty where the certificate has none.
    key_id: bytes
    issuer_key_id: bytes
    is_authority: bool

    def is_from(self, authority: Certificate) -> bool:
        return self.issuer == authority.subject and self.issuer_key_id in (b"", authority.key_id or self.issuer_key_id)


def certificates_in(text: str) -> list[Certificate]:
    """Raises ValueError for one that is damaged."""
    return [_read(_tidy(each)) for each in _CERTIFICATE.findall(text)]


def chain_in(text: str, where: str) -> list[Certificate]:
    """Those of a variable, which must hold some."""
    with suppress(ValueError):
        if chain := certificates_in(text):
            return chain
    raise MusterError(f"{where} holds no certificate. Give the text of a PEM file, as in lookup('file', 'site.crt').")


def key_in(text: str) -> str:
    return "".join(map(_tidy, _KEY.findall(text)[:1]))


def new_key() -> str:
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def public_key_of(key: str) -> str:
    """Empty for text that is no key, or one that has a password."""
    try:
        return _public_text(_private(key).public_key())
    except (ValueError, TypeError):
        return ""


def new_authority(key: str, title: str, starts: float, ends: float) -> str:
    from cryptography import x509

    private, name = _private(key), _named(title)
    builder = _builder(name, name, private.public_key(), starts, ends)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return _signed(builder.add_extension(_usage(signs_certificates=True), critical=True), private)


class Signer:
    """Issues certificates for servers. None outlasts the authority's own."""

    def __init__(self, key: str, chain: Sequence[Certificate]) -> None:
        self._key, self._chain = _private(key), chain
        self._own = _loaded(chain[0].text)

    def issue(self, public_key: str, names: Sequence[str], starts: float, ends: float) -> str:
        from cryptography import x509
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.serialization import load_pem_public_key

        try:
            key = load_pem_public_key(public_key.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise MusterError("That is no public key.") from None
        ends = min(ends, *(each.ends for each in self._chain))
        if ends <= starts:
            raise MusterError("The cluster's certificate authority has expired. Give certificates_authority a new one.")
        listed = [x509.IPAddress(ipaddress.ip_address(n)) if is_ip_address(n) else x509.DNSName(n) for n in names]
        issuer_key_id = (
            self._chain[0].key_id or x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()).digest
        )
        builder = _builder(_named(names[0][:64]), self._own.subject, key, starts, ends)
        for extension, critical in (
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (_usage(signs_certificates=False), True),
            (x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.SubjectAlternativeName(listed), False),
            (x509.AuthorityKeyIdentifier(issuer_key_id, None, None), False),
        ):
            builder = builder.add_extension(extension, critical)
        # A client may trust only the root.
        return _signed(builder, self._key) + "".join(each.text for each in self._chain[:-1])


def _tidy(pem: str) -> str:
    """A pasted one may be indented, or have CRLF."""
    return "".join(f"{line.strip()}\n" for line in pem.splitlines())


def _loaded(text: str) -> Any:
    from cryptography import x509

    return x509.load_pem_x509_certificate(text.encode())


def _private(key: str) -> Any:
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    return load_pem_private_key(key.encode(), None)


def _public_text(key: Any) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    return str(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode())


def _read(text: str) -> Certificate:
    from cryptography import x509

    loaded = _loaded(text)
    extensions = {type(each.value): each.value for each in loaded.extensions}
    # The first is new in cryptography 42, which warns of the second.
    ends = getattr(loaded, "not_valid_after_utc", None) or loaded.not_valid_after.replace(tzinfo=timezone.utc)
    return Certificate(
        text,
        _public_text(loaded.public_key()),
        frozenset(str(each.value) for each in extensions.get(x509.SubjectAlternativeName, ())),
        int(ends.timestamp()),
        loaded.subject.public_bytes(),
        loaded.issuer.public_bytes(),
        key_id=getattr(extensions.get(x509.SubjectKeyIdentifier), "digest", b""),
        issuer_key_id=getattr(extensions.get(x509.AuthorityKeyIdentifier), "key_identifier", None) or b"",
        is_authority=getattr(extensions.get(x509.BasicConstraints), "ca", False),
    )


def _named(title: str) -> Any:
    from cryptography import x509

    return x509.Name([x509.NameAttribute(x509.oid.NameOID.COMMON_NAME, title)])


def _builder(subject: Any, issuer: Any, public_key: Any, starts: float, ends: float) -> Any:
    from cryptography import x509

    first, last = (datetime.fromtimestamp(each, timezone.utc) for each in (starts, ends))
    builder = x509.CertificateBuilder().subject_name(subject).issuer_name(issuer).public_key(public_key)
    builder = builder.serial_number(x509.random_serial_number()).not_valid_before(first).not_valid_after(last)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)


def _usage(signs_certificates: bool) -> Any:
    from cryptography import x509

    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    return x509.KeyUsage(
        **dict.fromkeys((*unused, "encipher_only", "decipher_only"), False),
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
    )


def _signed(builder: Any, key: Any) -> str:
    from cryptography.hazmat.primitives.asymmetric import ed448, ed25519
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding

    algorithm = None if isinstance(key, (ed25519.Ed25519PrivateKey, ed448.Ed448PrivateKey)) else SHA256()
    return str(builder.sign(key, algorithm).public_bytes(Encoding.PEM).decode())
