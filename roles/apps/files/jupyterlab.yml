---
name: JupyterLab
type: web
attributes:
  - {type: text, name: folder, label: Folder to open, defaultValue: "."}
web:
  beforeScript: |
    export PORT=$(get_port) PASSWORD=$(get_password 32)
  script: |
    cd && cd -- "$folder" || exit
    export JUPYTER_TOKEN=$PASSWORD JUPYTER_RUNTIME_DIR=$XDG_RUNTIME_DIR
    jupyter-lab --no-browser --ip=0.0.0.0 --port="$PORT" --port-retries=0
  connect: {method: GET, path: /lab, query: {token: "{{ PASSWORD }}"}}
