---
argument_specs:
  main:
    short_description: Serve one HTTPS address for apps, jobs, files and usage
    description:
      - The one host in the group C(portal) is a login node of Slurm's. No variable is required.
      - Variables are read from that host.
    options:
      portal_name:
        description: The name by which users reach it. By default the one by which Ansible does.
        type: str
      portal_port:
        description: Its HTTPS port.
        type: int
        default: 443
      portal_certificate:
        description: The site's certificate for O(portal_name) in PEM, and its chain. By default the cluster's authority issues one.
        type: str
      portal_certificate_key:
        description: Its key in PEM, from Vault.
        type: str
        no_log: true
      portal_acme_email:
        description: With this, certbot gets and renews the certificate, and accepts the issuer's terms. It needs port 80.
        type: str
      portal_acme_server:
        description: The URL of the ACME directory. By default that of Let's Encrypt.
        type: str
      portal_pam_service:
        description: The PAM service that judges passwords and accounts. By default whoever may use SSH may use the portal.
        type: str
        default: sshd
      portal_login_hours:
        description: How long a login lasts.
        type: int
        default: 12
      portal_upload_megabytes:
        description: The largest upload, also into an app.
        type: int
        default: 102400
      portal_admin_groups:
        description: The groups whose members see doctor's findings and the changes, as C(directory_admin_groups) do.
        type: list
        elements: str
        default: [sudo, wheel]
      portal_sso_issuer:
        description: For single sign-on, the URL of the OpenID Connect issuer.
        type: str
      portal_sso_client_id:
        description: The portal's client there. Its redirect URL is the portal's address and C(/oauth2/callback).
        type: str
      portal_sso_client_secret:
        description: That client's secret, from Vault.
        type: str
        no_log: true
      portal_sso_claim:
        description: The claim that holds the login name. Users must be unable to change it.
        type: str
        default: preferred_username
      portal_sso_domain:
        description: If that claim reads C(name@domain), the one domain that is accepted, and taken off.
        type: str
      portal_sso_program:
        description: Where the site has installed oauth2-proxy on that host.
        type: str
        default: /usr/local/bin/oauth2-proxy
      portal_packages:
        description: The site's package names for Python's C(aiohttp), C(jinja2) and C(pamela), where they differ.
        type: list
        elements: str
        default: [python3-aiohttp, python3-jinja2, python3-pamela]
