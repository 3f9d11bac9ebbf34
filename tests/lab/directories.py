"""A site's directory on a lab host: OpenLDAP, or Samba as Active Directory. Each has a throwaway authority."""

import shlex

from .certificates import issue
from .cluster import eventually

BASE, PASSWORD = "dc=example,dc=org", "it's $ecret 100% #1"
FOLDER = "/srv/directory"
KEY_ATTRIBUTE = "1.3.6.1.4.1.24552.500.1.1.1.13"
SLAPD_CONF = f"""
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
attributetype ( {KEY_ATTRIBUTE} NAME 'sshPublicKey' EQUALITY octetStringMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload ppolicy
TLSCertificateFile {FOLDER}/server.pem
TLSCertificateKeyFile {FOLDER}/server.pem
database mdb
suffix {BASE}
rootdn gidNumber=0+uidNumber=0,cn=peercred,cn=external,cn=auth
directory {FOLDER}
maxsize 1000000000
dbnosync
index objectClass,uid,uidNumber,gidNumber,cn,member eq
overlay ppolicy
"""
# As at most sites: nothing without a login, and no long reply but in pages.
SLAPD_RULES = """
limits users size.soft=500 size.hard=500 size.prtotal=unlimited
access to attrs=userPassword by * auth
access to * by users read
"""


def user_entry(name, uid, *more, gid=5000):
    lines = [f"dn: {dn_of(name)}", "objectClass: account", "objectClass: posixAccount", "objectClass: extensibleObject"]
    lines += [f"uid: {name}", f"cn: {name}", f"uidNumber: {uid}", f"gidNumber: {gid}", f"homeDirectory: /home/{name}"]
    return "\n".join([*lines, *more, "", ""])


def group_entry(name, gid, users=(), groups=()):
    lines = [f"dn: cn={name},{BASE}", "objectClass: posixGroup", "objectClass: extensibleObject", f"gidNumber: {gid}"]
    members = [*map(dn_of, users), *(f"cn={each},{BASE}" for each in groups)]
    return "\n".join([*lines, f"cn: {name}", *(f"member: {each}" for each in members), "", ""])


def dn_of(user):
    return f"uid={user},{BASE}"


class Server:
    def __init__(self, cluster, host, packages):
        self.cluster, self.host = cluster, host
        authority, server = issue(cluster.folder, host)
        self.authority = authority.read_text()
        cluster.put(host, f"{FOLDER}/server.pem", server.read_text(), "600")
        cluster.put(host, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", "755")
        install = f"DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends {packages}"
        self.root(f"apt-get update -qq && {install} && rm /usr/sbin/policy-rc.d")

    def root(self, command):
        return self.cluster.root(self.host, command)

    def variables(self, bind_dn):
        return {
            "directory_uris": [f"ldaps://{self.host}"],
            "directory_bind_dn": bind_dn,
            "directory_bind_password": PASSWORD,
            "directory_authority": self.authority,
        }


class Slapd(Server):
    reader = f"cn=cluster,{BASE}"

    def __init__(self, cluster, host):
        super().__init__(cluster, host, "slapd ldap-utils")
        self.start()
        top = f"dn: {BASE}\nobjectClass: domain\ndc: example\n\n"
        reader = f"dn: {self.reader}\nobjectClass: person\ncn: cluster\nsn: cluster\nuserPassword: {PASSWORD}\n\n"
        self.apply(top + reader + group_entry("people", 5000))

    def start(self, first_rules=""):
        self.stop()
        self.cluster.put(self.host, f"{FOLDER}/slapd.conf", f"{SLAPD_CONF}{first_rules}{SLAPD_RULES}")
        serve = f"slapd -d0 -f {FOLDER}/slapd.conf -h 'ldap:/// ldaps:/// ldapi:///'"
        self.root(f"systemd-run --collect --unit=lab-directory --property=RuntimeDirectory=slapd {serve}")
        eventually(lambda: self.root("ldapwhoami -QY EXTERNAL -H ldapi:/// || true"))

    def stop(self):
        self.root("systemctl stop lab-directory; true")

    def apply(self, ldif):
        self.root(f"printf %s {shlex.quote(ldif)} | ldapadd -QY EXTERNAL -H ldapi:///")

    def change(self, dn, verb, attribute, value):
        self.apply(f"dn: {dn}\nchangetype: modify\n{verb}: {attribute}\n{attribute}: {value}\n")

    def join(self, user, group):
        self.change(f"cn={group},{BASE}", "add", "member", dn_of(user))

    def leave(self, user, group):
        self.change(f"cn={group},{BASE}", "delete", "member", dn_of(user))


class Samba(Server):
    reader = f"cn=cluster,cn=Users,{BASE}"

    def __init__(self, cluster, host):
        super().__init__(cluster, host, "samba-ad-dc samba-ad-provision")
        options = {
            # An unprivileged container may write no security attribute.
            "vfs objects": "acl_xattr xattr_tdb",
            "server services": "ldap",
            "tls keyfile": f"{FOLDER}/server.pem",
            "tls certfile": f"{FOLDER}/server.pem",
            "tls cafile": "",
        }
        given = " ".join(shlex.quote(f"--option={key}={value}") for key, value in options.items())
        realm = "--realm=EXAMPLE.ORG --domain=EXAMPLE --server-role=dc --dns-backend=NONE"
        self.root(f"rm -f /etc/samba/smb.conf; samba-tool domain provision {realm} {given}")
        self.root("samba-tool domain passwordsettings set --complexity=off")
        self.add_user("cluster")
        self.root("systemd-run --unit=lab-directory samba --foreground --no-process-group --model=single")
        eventually(lambda: ":636 " in self.root("ss -ltn"))

    def add_user(self, name):
        self.root(f"samba-tool user add {name} {shlex.quote(PASSWORD)}")
