---
name: JupyterLab
type: web
attributes:
  - {type: text, name: folder, label: Folder to open, defaultValue: "."}
web:
  proxyType: absolute
  beforeScript: |
    export PORT=$(get_port) PASSWORD=$(get_password 32)
  script: |
    cd && cd -- "$folder" || exit
    export JUPYTER_TOKEN=$PASSWORD JUPYTER_RUNTIME_DIR=$XDG_RUNTIME_DIR
    # The first folder on this path outranks the user's files. A command line would too, but others can read it.
    export JUPYTER_CONFIG_PATH=$XDG_RUNTIME_DIR/jupyter${JUPYTER_CONFIG_PATH:+:$JUPYTER_CONFIG_PATH}
    mkdir -p "$XDG_RUNTIME_DIR/jupyter" && cat > "$XDG_RUNTIME_DIR/jupyter/jupyter_server_config.py" <<END || exit
    import secrets
    from jupyter_server.serverapp import ServerApp

    fixed = dict(
        login_handler_class="jupyter_server.auth.login.LoginHandler",
        cookie_secret=secrets.token_bytes(32),
        # A page that knows the token puts it into URLs. Its cookie is enough.
        tornado_settings={"page_config_hook": lambda handler, config: {**config, "token": ""}},
        allow_origin="",
        allow_origin_pat="",
        disable_check_xsrf=False,
        authenticate_prometheus=True,
        base_url="/$HOST/$PORT/",
    )
    if hasattr(ServerApp, "identity_provider_class"):
        fixed.update(identity_provider_class="jupyter_server.auth.identity.PasswordIdentityProvider")
        # Of a setting's many spellings, the one with both the parent and the subclass wins.
        c.ServerApp.PasswordIdentityProvider.update(
            token="$PASSWORD",
            hashed_password="",
            password_required=False,
            allow_password_change=False,
            login_handler_class="jupyter_server.auth.login.LoginFormHandler",
        )
    else:
        fixed.update(token="$PASSWORD", password="", password_required=False, allow_password_change=False)
    # JupyterLab lays what the other two have over ServerApp's own.
    for app in (c.ServerApp, c.NotebookApp, c.LabApp):
        app.update(fixed)
    # With an empty key, a kernel runs what anyone on the node sends it.
    c.Session.key = secrets.token_hex(32).encode()
    END
    jupyter-lab --no-browser --ip=127.0.0.1 --port="$PORT" --port-retries=0
  connect: {method: GET, path: /lab, query: {token: "{{ PASSWORD }}"}}
  privatePath: /api/contents
