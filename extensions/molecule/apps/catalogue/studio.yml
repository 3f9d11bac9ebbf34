---
# As SCOW's file for RStudio: the login sends the browser to /HOST/PORT/, and the app knows no such path.
name: Studio
type: web
web:
  proxyType: relative
  beforeScript: |
    export PORT=$(get_port) PASSWORD=$(get_password 12)
    export APPURI="${PROXY_BASE_PATH}/$(hostname)/${PORT}/"
  script: |
    exec python3 - <<'END'
    import http.server, os, urllib.parse
    class Studio(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        def answer(self, status, text, **headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Type": "text/plain", "Content-Length": len(text)}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(text.encode())
        def do_POST(self):
            form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.answer(302, "", Location=form["appUri"], Set_Cookie=f"user={form['password']}; Path=/")
        def do_GET(self):
            is_known = os.environ["PASSWORD"] in self.headers.get("Cookie", "")
            self.answer(404 if self.path != "/" else 200 if is_known else 403, f"The workbench at {self.path}")
    http.server.ThreadingHTTPServer(("localhost", int(os.environ["PORT"])), Studio).serve_forever()
    END
  connect: {method: POST, path: /sign-in, formData: {password: "{{ PASSWORD }}", appUri: "{{ APPURI }}"}}
