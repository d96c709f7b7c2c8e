QGIS ?= 3.44
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/landgrain

# The name holds a checksum, so every checkout with this environment.yml shares one copy.
CHECKSUM := $(firstword $(shell cksum environment.yml))
ENV := $(CACHE)/qgis-$(QGIS)-$(CHECKSUM)
MAMBA := $(CACHE)/micromamba/bin/micromamba
export MAMBA_ROOT_PREFIX := $(CACHE)/mamba
# Kernels are keyed on their code, so every checkout and test environment can share this directory.
export NUMBA_CACHE_DIR ?= $(CACHE)/kernels
# Grids that PROJ would fetch make results depend on the network.
RUN := $(MAMBA) run --prefix $(ENV) env PROJ_NETWORK=OFF

.SILENT:
.PHONY: env test test-slow test-latest test-install test-windows test-debian lint demo bench real-runs zip generated screenshots shell

env: $(ENV)/.ready

$(MAMBA):
	python3 -m venv $(CACHE)/rattler
	$(CACHE)/rattler/bin/pip install --quiet py-rattler
	$(CACHE)/rattler/bin/python tools/fetch_micromamba.py $(CACHE)/micromamba

$(ENV)/.ready: | $(MAMBA)
	echo 'Building the environment (3.3 GB) in $(ENV)'
	sed 's/qgis=.*/qgis=$(QGIS)/' environment.yml > $(ENV).yml
	$(MAMBA) create --yes --quiet --prefix $(ENV) --file $(ENV).yml
	touch $@

WORKERS ?= auto
PYTEST := python -m pytest --numprocesses=$(WORKERS) --dist=worksteal

test: env
	$(RUN) $(PYTEST) -m "not slow" $(ARGS)

test-slow: env
	$(RUN) $(PYTEST) -m slow $(ARGS)

# The Python of .python-version and the latest libraries, without QGIS and GDAL.
LATEST_PYTHON := python$(shell cat .python-version)
LATEST := $(CACHE)/$(LATEST_PYTHON)

test-latest:
	test -x $(LATEST)/bin/pip || $(LATEST_PYTHON) -m venv $(LATEST)
	$(LATEST)/bin/pip install --quiet --upgrade --upgrade-strategy=eager --group test
	PROJ_NETWORK=OFF $(LATEST)/bin/$(PYTEST) tests/unit $(ARGS)

# A QGIS as most users have it: without numba, scikit-learn and Dask.
$(ENV)-bare/.ready: | env
	sed -e '/- pip:/,$$d' -e '/numba\|scikit\|dask\|distributed\|threadpoolctl\|pandas\|rioxarray/d' $(ENV).yml > $(ENV)-bare.yml
	$(MAMBA) create --yes --quiet --prefix $(ENV)-bare --file $(ENV)-bare.yml
	touch $@

test-install: $(ENV)-bare/.ready
	SYSTEM_PYTHON="$$(python3 -c 'import sys; print(sys.executable)')" \
	  BARE_QGIS="$(MAMBA) run --prefix $(ENV)-bare" $(RUN) python -m pytest tests/install $(ARGS)

# Windows Python with NumPy 1.26, whose default integer has 32 bits, as QGIS 3.44 first shipped.
WINDOWS := $(CACHE)/windows-$(firstword $(shell cksum tests/windows/requirements.txt))

$(WINDOWS)/.ready: | env
	echo 'Building Python for Windows in $(WINDOWS)'
	rm -rf $(WINDOWS)
	$(MAMBA) create --yes --quiet --prefix $(WINDOWS)/python --platform win-64 \
	  --channel conda-forge python=3.12
	rm -f $(WINDOWS)/python/DLLs/_wmi.pyd # optional, and it calls what Wine 8 lacks
	$(RUN) pip install --quiet --no-compile --no-warn-conflicts --target $(WINDOWS)/packages \
	  --platform win_amd64 --python-version 3.12 --only-binary=:all: \
	  --requirement tests/windows/requirements.txt
	touch $@

# conda-forge has no Wine.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
test-windows: $(WINDOWS)/.ready
	command -v wine >/dev/null || { $(AS_ROOT) apt-get update && \
	  $(AS_ROOT) apt-get install --yes --no-install-recommends wine wine64; }
	WINDOWS_PYTHON=$(WINDOWS) $(RUN) python -m pytest tests/windows $(ARGS)

# Debian 13 with its own QGIS, whose Python has neither pip nor ensurepip.
DEBIAN := $(CACHE)/debian-13
DEBIAN_MIRROR ?= $(shell apt-get indextargets --format '$$(REPO_URI)' 'Label: Debian' | head -n 1)

$(DEBIAN)/.ready:
	test -n '$(DEBIAN_MIRROR)' || { echo 'Set DEBIAN_MIRROR to the URL of a Debian mirror'; exit 1; }
	test -x /usr/sbin/debootstrap || { $(AS_ROOT) apt-get update && \
	  $(AS_ROOT) apt-get install --yes debootstrap debian-archive-keyring; }
	echo 'Building Debian 13 in $(DEBIAN)'
	$(AS_ROOT) rm -rf --one-file-system $(DEBIAN)
	$(AS_ROOT) debootstrap --variant=minbase --force-check-gpg trixie $(DEBIAN) '$(DEBIAN_MIRROR)'
	$(AS_ROOT) unshare --fork --pid --mount-proc --root=$(DEBIAN) env DEBIAN_FRONTEND=noninteractive \
	  sh -c 'apt-get install --yes --no-install-recommends qgis python3-qgis ca-certificates && apt-get clean'
	$(AS_ROOT) touch $@

test-debian: env $(DEBIAN)/.ready
	DEBIAN_ROOT=$(DEBIAN) $(RUN) python -m pytest --capture=no tests/debian $(ARGS)

# mypy takes the package's name from its folder, whatever the checkout is called.
lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) flake8 --select=QGS __init__.py provider algorithms
	$(RUN) bandit --quiet --recursive __init__.py provider algorithms core
	links=$$(mktemp -d) && ln -s "$(CURDIR)" $$links/landgrain && \
	  MYPYPATH=$$links $(RUN) mypy -p landgrain; status=$$?; rm -r $$links; exit $$status

demo: env
	$(RUN) python -m tools.demo $(if $(RASTER),--raster "$(RASTER)")

# The peers live beside the environment, so that tests cannot come to depend on them.
$(ENV)/.peers: benchmarks/requirements.txt | env
	$(RUN) pip install --quiet --upgrade --no-deps --target $(ENV)/peers --requirement $<
	touch $@

bench: $(ENV)/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) python -m benchmarks $(ARGS)

real-runs: env
	$(RUN) python -m tools.real_runs

zip:
	python3 -m tools.package

generated: env
	$(RUN) env QT_HASH_SEED=0 python -m tools.generate

screenshots: env
	xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24" $(RUN) python -m tools.screenshots

shell: env
	$(RUN) $(SHELL)
