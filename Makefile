NODES ?= 2
# Scenarios at once. Each spends much of its time waiting for daemons.
JOBS ?= 3
FOUND := $(filter-out vm,$(notdir $(patsubst %/molecule.yml,%,$(wildcard extensions/molecule/*/molecule.yml))))
# The longest start first.
LONG := gridengine slurm slurm_debian12 day_two autoscale apps slurm_options telemetry pbs cyclecloud machines awx
SCENARIOS := $(LONG) $(filter-out $(LONG),$(FOUND))
# Two scenarios build their clusters with another ansible-core than that of the tools.
ANSIBLE_machines := oldest
ANSIBLE_awx := newest
ONLY_library := --without-ansible
TOOLS := .venv/.installed
# Debian builds its Python with profiles, and Ansible then needs a third less time than on one that was just compiled.
PYTHON ?= $(if $(shell grep -x ID=debian /etc/os-release 2>/dev/null),/usr/bin/python3,python3)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/tests
# Else every run of Ansible compiles itself again, which doubles its start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: cluster test check lint docs unit sanity release scenario vm bench clean lock images lab-tools

cluster: $(TOOLS) lab-tools
	@.venv/bin/python -m lab cluster $(NODES)

# With the images made first, the scenarios start in their order, and the unit tests fill the gaps at the end.
test: images .venv/oldest/.installed .venv/newest/.installed
	@rm -f .lab/*.failed
	$(MAKE) --jobs=$(JOBS) --output-sync=recurse check $(addprefix scenario-,$(SCENARIOS)) \
		unit-oldest unit-newest unit-library release || { grep -sh '' .lab/*.failed; exit 1; }

scenario-%:
	$(MAKE) scenario S=$*

# The viewers too, since two scenarios at once cannot both run apt.
images: $(TOOLS) lab-tools
	@tests/tools/require.sh viewers
	.venv/bin/python -m lab images

check: lint unit sanity

lint: $(TOOLS)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/collections" .venv/bin/ansible-lint --offline
	.venv/bin/python tests/tools/reference.py --check

docs: $(TOOLS)
	.venv/bin/python tests/tools/reference.py

unit: .venv/awx/.installed
	.venv/bin/pytest

unit-%: .venv/%/.installed .venv/awx/.installed
	PATH="$(CURDIR)/.venv/$*/bin:$$PATH" .venv/$*/bin/pytest -p no:cacheprovider $(ONLY_$*)

release: .venv/importer/.installed
	.venv/bin/python tests/tools/release.py

sanity: $(TOOLS)
	.venv/bin/python tests/tools/sanity.py

scenario: $(TOOLS) lab-tools $(if $(ANSIBLE_$(S)),.venv/$(ANSIBLE_$(S))/.installed)
	@test -n "$(S)" || { echo "Name one, as in: make scenario S=slurm. There are: $(SCENARIOS)"; exit 1; }
	@test -z "$(filter $(S),telemetry apps)" || tests/tools/require.sh viewers
	LAB_ANSIBLE=$(ANSIBLE_$(S)) .venv/bin/molecule test --scenario-name $(S)

vm: $(TOOLS) lab-tools
	@tests/tools/require.sh vm
	.venv/bin/molecule test --scenario-name vm

bench: $(TOOLS) lab-tools
	@set -e; for benchmark in tests/bench/*.py; do .venv/bin/python $$benchmark; done

clean: $(TOOLS)
	.venv/bin/python -m lab clean

lock: $(TOOLS)
	.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		--output-file requirements.lock pyproject.toml

.PRECIOUS: .venv/%/.installed
.venv/%/.installed: tests/tools/environment.sh $(TOOLS)
	tests/tools/environment.sh $*

lab-tools:
	@tests/tools/require.sh lab

$(TOOLS): requirements.lock
	@tests/tools/require.sh python $(PYTHON)
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	test -x .venv/bin/uv || .venv/bin/python -m pip install --quiet $$(grep -o '^uv==[0-9.]*' requirements.lock)
	.venv/bin/uv pip sync --quiet --compile-bytecode --python .venv/bin/python --require-hashes requirements.lock
	@touch $@
