---
# As for SCOW: a login by POST, a path that holds the host and the port, and a function that only its docs promise.
id: ignored
name: Echo
type: web
slurm:
  options: ["--comment 'two words'"]
attributes:
  - {type: text, name: words, label: {i18n: {default: Words, zh_cn: 词}}, required: false}
  - type: select
    name: fail
    label: Fail
    select: [{value: "no", label: Run}, {value: "yes", label: Exit}, {value: open, label: Take any password}]
web:
  proxyType: absolute
  beforeScript: |
    export PORT=$(get_port)
    export PASSWORD=$(get_password 12)
  script: |
    [ "$fail" != yes ] || { echo "gave up on $PASSWORD"; exit 7; }
    get_port > second-port
    setsid -f sleep 9876
    exec python3 - <<'END'
    import http.server, os
    class Echo(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            right = form == "submit=" + os.environ["PASSWORD"] or os.environ["fail"] == "open"
            self.send_response(200 if right else 403)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{self.path} {right} {os.environ['words']}".encode())
    http.server.ThreadingHTTPServer(("", int(os.environ["PORT"])), Echo).serve_forever()
    END
  connect: {method: POST, path: /login, formData: {submit: "{{ PASSWORD }}"}}
