NODES ?= 2
# Jobs at once. Scenarios spend much of their time waiting for daemons.
JOBS ?= 4
SUITES = trixie bookworm
FOUND := $(notdir $(patsubst %/molecule.yml,%,$(wildcard extensions/molecule/*/molecule.yml)))
MATRIX_SCENARIOS := upgrade slurm_debian12 enterprise_linux from_release active_directory portal_sso lost_head
# The longest start first, so that the others run during their waits.
LONG := slurm day_two gridengine slurm_options telemetry autoscale pbs department portal machines hpcpack apps
TEST_SCENARIOS := $(LONG) $(filter-out $(LONG) $(MATRIX_SCENARIOS) vm,$(FOUND))
# oldest or newest runs a scenario's playbooks with that ansible-core, and not with that of the tools.
CORE :=
ONLY_library := --without-ansible
TOOLS := .venv/.installed
# Debian builds its Python with profiles, and Ansible then needs a third less time than on one that was just compiled.
PYTHON ?= $(if $(shell grep -x ID=debian /etc/os-release 2>/dev/null),/usr/bin/python3,python3)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/tests
# Else every run of Ansible compiles itself again, which doubles its start.
unexport PYTHONDONTWRITEBYTECODE

# Runs the targets side by side, and repeats at the end what failed in a scenario.
SIDE_BY_SIDE = --jobs=$(JOBS) --output-sync=recurse $(1) || { grep -sh '' .lab/*.failed; exit 1; }

.PHONY: cluster portal test matrix check lint docs unit sanity release scenario core-oldest core-newest vm bench sweep \
	replies clean lock images lab-tools viewers

cluster: $(TOOLS) lab-tools
	@.venv/bin/python -m lab cluster $(NODES)

portal: $(TOOLS) lab-tools
	@.venv/bin/python -m lab portal $(NODES)

# What several jobs share is installed before any of them starts. The checks then run while the images are built.
test: lab-tools viewers .venv/awx/.installed
	@rm -f .lab/*.failed
	$(MAKE) SUITES=trixie $(call SIDE_BY_SIDE,$(addprefix scenario-,$(TEST_SCENARIOS)) check release)

matrix: images $(foreach name,awx oldest newest library,.venv/$(name)/.installed)
	@rm -f .lab/*.failed
	$(MAKE) $(call SIDE_BY_SIDE,$(addprefix scenario-,$(MATRIX_SCENARIOS)) core-oldest core-newest \
		unit-oldest unit-newest unit-library)

scenario-%: images
	$(MAKE) scenario S=$*

core-oldest:
	$(MAKE) scenario S=machines CORE=oldest

core-newest:
	$(MAKE) scenario S=awx CORE=newest

# The viewers too, since two scenarios at once cannot both run apt.
images: $(TOOLS) lab-tools viewers
	.venv/bin/python -m lab images $(SUITES)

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

scenario: $(TOOLS) lab-tools $(if $(CORE),.venv/$(CORE)/.installed) $(if $(filter awx,$(S)),.venv/awx/.installed) \
		$(if $(filter portal_sso,$(S)),.venv/sso/.installed)
	@test -n "$(S)" || { echo "Name one, as in: make scenario S=slurm. There are: $(filter-out vm,$(FOUND))"; exit 1; }
	@test -z "$(filter $(S),telemetry apps portal portal_sso)" || tests/tools/require.sh viewers
	LAB_ANSIBLE=$(CORE) .venv/bin/molecule test --scenario-name $(S)

vm: $(TOOLS) lab-tools
	@tests/tools/require.sh vm
	.venv/bin/molecule test --scenario-name vm

bench: $(TOOLS) lab-tools
	@set -e; for benchmark in tests/bench/*.py; do .venv/bin/python $$benchmark; done

# It goes on where it stopped. ARGS are options, as in: make sweep ARGS=--failed
sweep: $(TOOLS) lab-tools
	.venv/bin/python -m sweep $(ARGS)

replies: $(TOOLS) lab-tools
	PYTHONPATH="$(PYTHONPATH):$(CURDIR)/collections" .venv/bin/python -m lab.record_replies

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

viewers:
	@tests/tools/require.sh viewers

$(TOOLS): requirements.lock
	@tests/tools/require.sh python $(PYTHON)
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	test -x .venv/bin/uv || .venv/bin/python -m pip install --quiet $$(grep -o '^uv==[0-9.]*' requirements.lock)
	.venv/bin/uv pip sync --quiet --compile-bytecode --python .venv/bin/python --require-hashes requirements.lock
	@touch $@
