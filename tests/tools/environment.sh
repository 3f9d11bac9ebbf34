#!/bin/sh
# Usage: environment.sh NAME. Makes .venv/NAME, for what cannot share the main environment.
set -eu
folder=$PWD/.venv/$1
tests="pytest hypothesis clustershell prometheus-client psycopg pytest-testinfra requests trustme pyyaml"
if [ "$1" = sso ]; then
    command -v micromamba >/dev/null || { echo "This needs micromamba, for oauth2-proxy." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge oauth2-proxy
    exec touch "$folder/.installed"
fi
case $1 in
    oldest) python=3.11 packages="ansible-core==2.16.* $tests" ;;
    newest) python=3.13 packages="ansible-core==2.22.* $tests" ;;
    # Its ansible-core is only there for the tests' helpers to import.
    library) python=3.9 packages="ansible-core==2.15.* $tests" ;;
    importer) python=3.11 packages="galaxy-importer==0.4.*" ;;
    awx) python=3.11 packages="--no-deps ansible==12.3.0" ;;
esac

program=$(PYENV_VERSION=$python .venv/bin/uv python find --quiet --no-project --system $python 2>/dev/null || true)
[ "$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')" != $python ] || program=.venv/bin/python
if [ -z "$program" ]; then
    command -v micromamba >/dev/null || { echo "This needs python$python on the path, or micromamba." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$folder-python" --channel conda-forge python=$python
    program=$folder-python/bin/python
fi
.venv/bin/uv venv --quiet --clear --python "$program" "$folder"
# shellcheck disable=SC2086
(set -f; .venv/bin/uv pip install --quiet --python "$folder/bin/python" $packages)
[ "$1" != awx ] || { mkdir "$folder/ansible_collections"; mv "$folder"/lib/*/site-packages/ansible_collections/awx "$folder/ansible_collections"; }
touch "$folder/.installed"
