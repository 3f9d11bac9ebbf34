"""A certificate as CycleCloud's and HPC Pack's installers make it: self-signed, with a common name and no other."""

from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(folder, name="installed", days_left=90):
    """The certificate, and the key with the certificate, as paths. All have the same common name."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    subject = x509.Name([x509.NameAttribute(x509.oid.NameOID.COMMON_NAME, "Head Node")])
    builder = x509.CertificateBuilder(
        subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(365),
        now + timedelta(days_left),
    )
    pem = serialization.Encoding.PEM
    public = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.pem").write_bytes(public)
    (folder / f"{name}-server.pem").write_bytes(private + public)
    return folder / f"{name}.pem", folder / f"{name}-server.pem"
