---
# The hpcpack_* variables and their defaults are in meta/argument_specs.yml.

# Without pipelining, the key and the certificate pass through a file on the control node.
ansible_pipelining: true

# AWX's credential type sets these.
hpcpack_heads: "{{ lookup('ansible.builtin.env', 'HPCPACK_HEADS') | replace(',', ' ') | split }}"
hpcpack_authentication_key: "{{ lookup('ansible.builtin.env', 'HPCPACK_AUTHENTICATION_KEY') }}"
hpcpack_certificate: "{{ lookup('ansible.builtin.env', 'HPCPACK_CERTIFICATE') }}"
hpcpack_certificate_password: "{{ lookup('ansible.builtin.env', 'HPCPACK_CERTIFICATE_PASSWORD') }}"
