PYTHON ?= python$(shell cat .python-version)
DATA ?= ../shared/data
DEVICE ?= cpu
BASELINE := b33349b
BIN := .venv/bin
PROFILE := build/qgis-home
export DBF_YOLO_PYTHON ?= $(CURDIR)/$(BIN)/python

.PHONY: demo test lint test-engine test-qgis test-windows qgis zip run model cloud-model port-model accuracy bench bench-screening bench-gpu bench-many bench-inventory bench-qgis

.venv/engine.done: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools.done: .venv/engine.done
	$(BIN)/pip install --quiet --editable '.[dev]'
	# pytest is pure Python, so QGIS's own interpreter can load this copy.
	$(BIN)/pip install --quiet --upgrade --target .venv/pytest-for-qgis pytest
	touch $@

.venv/open-data.done: .venv/tools.done
	$(BIN)/pip install --quiet --editable '.[open-data]'
	touch $@

demo: .venv/engine.done
	$(BIN)/dbf-yolo demo demo

# The QGIS tests wait on the window, so the engine tests use the idle time, at a low priority.
test:
	$(MAKE) --jobs 3 --output-sync lint test-qgis test-engine

lint: .venv/tools.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scripts/type-check
	$(BIN)/python -m scripts.scan_zip

test-engine: .venv/tools.done
	DBF_YOLO_DATA=$(DATA) nice -n 19 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-qgis: .venv/tools.done qgis zip
	DBF_YOLO_DATA=$(DATA) scripts/in-qgis tests/ui/run_inside_qgis.py

test-windows: .venv/tools.done
	scripts/test-windows

qgis:
	scripts/install-qgis

zip:
	python3 scripts/build_zip.py dist

run: demo qgis zip
	rm -rf $(PROFILE)/profiles/default/python/plugins/dbf_yolo
	$(PYTHON) -m zipfile -e "$$(ls -t dist/dbf_yolo-*.zip | head -n 1)" $(PROFILE)/profiles/default/python/plugins
	scripts/with-qgis qgis --profiles-path $(PROFILE) --noversioncheck --code scripts/open_dock.py \
		demo/demo-sar.tif demo/demo-optical.tif

# Keeping freed memory, and every kernel that oneDNN builds, speeds up training on a CPU.
model: export MALLOC_MMAP_THRESHOLD_ = 4000000000
model: export MALLOC_TRIM_THRESHOLD_ = 8000000000
model: export ONEDNN_PRIMITIVE_CACHE_CAPACITY = 8192
model: export LRU_CACHE_CAPACITY = 8192
model: .venv/open-data.done
	$(BIN)/dbf-yolo train --data $(DATA)/open --output runs/model --overwrite $(TRAIN)

cloud-model: .venv/open-data.done
	mkdir -p runs
	$(BIN)/python -m dbf_plugin.training.cloud_network $(DATA)/open runs/cloud.onnx

port-model: .venv/open-data.done
	$(BIN)/pip install --quiet --editable '.[distillation]'
	$(BIN)/python -m dbf_plugin.training.distillation $(DATA)/open labels $(or $(MODEL),models) runs/port-model 40

accuracy: .venv/open-data.done
	$(BIN)/python -m benchmarks.accuracy $(DATA) $(DEVICE) $(MODEL)

# SAHI brings another build of OpenCV, so it gets an environment of its own.
build/peer/done:
	$(PYTHON) -m venv build/peer
	build/peer/bin/pip install --quiet sahi onnxruntime rasterio pyproj
	touch $@

build/baseline:
	mkdir -p $@
	git archive $(BASELINE) dbf_plugin models | tar -x -C $@

bench: .venv/tools.done build/peer/done build/baseline
	$(BIN)/python -m benchmarks.speed build/peer/bin/python $(DATA) build/baseline

bench-screening: .venv/open-data.done
	$(BIN)/python -m benchmarks.screening $(DATA) $(MODEL)

# Needs only the engine's libraries and torch: make bench-gpu GPU_PYTHON=python3
GPU_PYTHON ?= $(BIN)/python
bench-gpu:
	$(GPU_PYTHON) -m benchmarks.gpu

bench-many: .venv/tools.done
	$(BIN)/python -m benchmarks.many $(DATA)

bench-inventory: .venv/tools.done
	$(BIN)/python -m benchmarks.inventory $(DATA)

bench-qgis: .venv/engine.done qgis zip
	scripts/in-qgis benchmarks/in_qgis.py
