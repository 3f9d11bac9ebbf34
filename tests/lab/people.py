"""A declared user, who logs in with a key of their own."""

import subprocess


class Visitor:
    def __init__(self, cluster, name):
        self.lab, self.name, self._key = cluster.lab, name, cluster.folder / name
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._key], check=True)
        self.public_key = self._key.with_suffix(".pub").read_text()

    def tries(self, host, command):
        return self.lab.ssh(host, command, self.name, "-i", str(self._key))

    def runs(self, host, command):
        done = self.tries(host, command)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


def keep_the_labs_key_for_admin(cluster, host):
    """The lab's key lets in every user. Only admin keeps it, so that a user's login proves their own key."""
    move = "mkdir -p ~admin/.ssh; cat /etc/ssh/lab_key.pub >> ~admin/.ssh/authorized_keys; : > /etc/ssh/lab_key.pub"
    cluster.root(host, f"{move}; chown -R admin ~admin/.ssh")
