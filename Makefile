UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen
RUN_ALL := $(RUN) --extra depot --extra export

.PHONY: test-training accuracy depot depot-rig demo test test-board lint model paper paper-frames deb rigs

demo: $(UV)
	$(RUN) --no-dev drowsyd demo

depot: $(UV)
	packaging/need mosquitto
	$(RUN) --no-dev --extra depot drowsyd-depot demo

# The depot's tests in full: 100 kills on each database, and the quick tests on PostgreSQL.
depot-rig: $(UV)
	packaging/need mosquitto postgresql mmdebstrap qemu-system-x86 e2fsprogs
	DEPOT_RIG=1 $(RUN) --extra depot pytest tests/depot tests/rigs/test_depot_vm.py -s $(ARGS)

# Many tests sleep on a real clock, so four workers keep two cores busy. Each file runs in one worker,
# and the files with slow tests start first.
WORKERS ?= 4
PARALLEL = -n $(WORKERS) --dist loadfile --no-loadscope-reorder
test: $(UV)
	$(RUN_ALL) pytest -m "not training and not accuracy" $(PARALLEL) $(ARGS)

# The tests that train or export networks for minutes.
test-training: $(UV)
	$(RUN_ALL) pytest tests/export -m training $(ARGS)

# The daemon's quick tests on the oldest board Python, with the libraries of the .deb.
# BOARD_PYTHON is a version, which uv finds or downloads, or the path of an interpreter.
BOARD_PYTHON ?= 3.10
BOARD_VENV := build/board-venv
test-board: $(BOARD_VENV)/installed
	$(BOARD_VENV)/bin/pytest tests/daemon -m "not slow" $(PARALLEL) $(ARGS)

# The bundled libraries are installed without their dependencies, as in the .deb.
$(BOARD_VENV)/installed: packaging/bundled.txt tests/board-requirements.txt | $(UV)
	$(UV) venv --quiet --clear --no-project --python $(BOARD_PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --requirement tests/board-requirements.txt
	$(UV) pip install --quiet --python $(@D) --no-deps --requirement packaging/bundled.txt
	echo "$(CURDIR)/daemon" >"$$(echo $(@D)/lib/python3.*/site-packages)/drowsyd.pth"
	touch $@

# Accuracy on the development sets, also under simulated road conditions. Needs ../shared/data.
accuracy: $(UV)
	$(RUN) pytest $(patsubst %,tests/daemon/test_%.py,accuracy looks_away paper_model) \
		tests/daemon/road_condition_cases.py $(ARGS)

lint: $(UV)
	$(UV) lock --check
	$(RUN_ALL) ruff check .
	$(RUN_ALL) ruff format --check .
	$(RUN_ALL) mypy
	$(RUN_ALL) lint-imports
	shellcheck -x .ci/run deploy/setup-*.sh packaging/need packaging/sound-fault packaging/debian/p*

ARCHITECTURES ?= arm64 amd64
deb: $(UV)
	packaging/need debhelper
	$(RUN) python packaging/build_deb.py $(ARCHITECTURES)

# The package in a virtual machine, on emulated ARM cores, and under piuparts. Needs root.
rigs: WORKERS = 2
rigs: deb
	packaging/need mmdebstrap qemu-system-x86 e2fsprogs lintian piuparts mosquitto openssh-client ffmpeg
	$(RUN) pytest tests/rigs --ignore tests/rigs/test_depot_vm.py $(PARALLEL) --durations=20 $(ARGS)

# Rebuilds the model that ships; see docs/training.md. Run it again to resume.
FACES ?= ../shared/data/faces
model: $(UV)
	$(RUN) --extra export drowsyd-export build $(FACES) daemon/drowsyd/assets/model

# Rebuilds the model of `--model paper`; see docs/paper.md. Run it again to resume.
EXPORT := $(RUN) --extra export drowsyd-export
PAPER := build/paper
QUICK := --preset quick --width 0.5
NETWORK_2D := --network mobilenet2d --frames 2
SMALL := $(QUICK) --size 96
paper: $(PAPER)/early/model.keras
	rm -rf $(PAPER)/model
	$(EXPORT) export $(PAPER)/early $(PAPER)/model --face-crops
	cp $(PAPER)/model/* daemon/drowsyd/assets/paper

$(PAPER)/clips: | $(UV)
	$(EXPORT) align $(FACES)
	$(EXPORT) synthesise $@ --face-crops --clips 15000

$(PAPER)/records: | $(PAPER)/clips
	$(EXPORT) prepare $| $@

$(PAPER)/start/model.keras: | $(PAPER)/records
	$(EXPORT) train $| $(@D) $(SMALL) $(NETWORK_2D) --distil --steps 6000

# The stem is the network name, so `make build/paper/mobilenet2d/model.keras` trains the baseline with the same options.
$(PAPER)/%/model.keras: $(PAPER)/start/model.keras
	$(EXPORT) train $(PAPER)/records $(@D) $(SMALL) --network $* --start $< --rate 0.001 --steps 1500

# The same network on full frames, as in the paper, and the 2D baseline with the same options.
FULL_FRAME := $(QUICK) --distil --zoom-out build/model
FINAL_STAGE := $(FULL_FRAME) --size 224 --start $(PAPER)/wide/model.keras --rate 0.0015 --steps 1800 --batch 24
paper-frames: $(PAPER)/start/model.keras
	$(EXPORT) train $(PAPER)/records $(PAPER)/wide $(FULL_FRAME) $(NETWORK_2D) --size 160 --start $< --rate 0.003 --steps 4000
	$(EXPORT) train $(PAPER)/records $(PAPER)/frames-3d $(FINAL_STAGE)
	$(EXPORT) train $(PAPER)/records $(PAPER)/frames-2d $(FINAL_STAGE) $(NETWORK_2D)
	rm -rf $(PAPER)/frames-?d-model
	$(EXPORT) export $(PAPER)/frames-3d $(PAPER)/frames-3d-model
	$(EXPORT) export $(PAPER)/frames-2d $(PAPER)/frames-2d-model

# uv runs on any Python, and finds or downloads the one in .python-version. The `cd` stops pyenv
# from requiring that version already. Debian ships pip and venv separately; either is sufficient.
TOOLS := "$(CURDIR)/.tools"
.tools/bin/uv:
	cd / && { python3 -m pip install --quiet --target $(TOOLS) uv \
		|| { python3 -m venv $(TOOLS) && $(TOOLS)/bin/pip install --quiet uv; }; }
