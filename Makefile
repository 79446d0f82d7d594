# `make demo` and `make test` need only a compiler, make and Python: they install the rest into .venv.
PYTHON ?= python3
VENV := $(CURDIR)/.venv

export PATH := $(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python

# The first GPU's generation, such as 90a; empty without a GPU that convlite can use.
GPU := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
         sed -nE '1{s/\.//; s/^90$$/90a/; /^([89][0-9]|1[0-9]{2})a?$$/p}')
empty :=
cuda_flags = -DCONVLITE_CUDA=ON -DCMAKE_CUDA_COMPILER=$(VENV)/cuda/bin/nvcc \
             -DCONVLITE_CUDA_ARCHITECTURES="$(subst $(empty) ,;,$(addsuffix -real,$(sort $(1))))"
CONFIGURE = cmake -G Ninja --log-level=WARNING -DCONVLITE_PYTHON=ON \
            -DPython_EXECUTABLE=$(VENV)/bin/python -DPython_INCLUDE_DIR=$(VENV)/headers
NATIVE_FILES = $(shell find $(wildcard src lite c_api python test bench examples) -type f \
                 -regex '.*\.\(c\|h\|cpp\|hpp\|cu\|cuh\)')
installed = $(addprefix .venv/has-,$(1))

.PHONY: demo test build test-native test-python lint format clean
.NOTPARALLEL:

demo: $(call installed,python demo $(if $(GPU),cuda))
	$(CONFIGURE) -B build/demo $(if $(GPU),$(call cuda_flags,$(GPU)),-DCONVLITE_CUDA=OFF)
	cmake --build build/demo
	python -m convlite demo

test: test-native test-python lint

# Between them, sm_80 and sm_90a compile every kernel.
build: $(call installed,python cuda)
	$(CONFIGURE) -B build/test -DCONVLITE_TESTS=ON $(call cuda_flags,80 90a $(GPU))
	cmake --build build/test

test-native: build
	ctest --test-dir build/test --output-on-failure --parallel $(shell nproc)

test-python: build $(call installed,demo test)
	python -m pytest

lint: build $(call installed,demo test lint)
	@clang-format --dry-run --Werror $(NATIVE_FILES)
	ruff format --check
	ruff check
	mypy
	python tools/tidy.py build/test

format: $(call installed,python lint)
	@clang-format -i $(NATIVE_FILES)
	ruff format

clean:
	rm -rf build dist python/convlite/*.so python/convlite/*.so.*

.venv/has-python: pyproject.toml
	PATH="$${PATH#*:}" $(PYTHON) tools/bootstrap.py .venv python
	@touch $@

.venv/has-%: .venv/has-python
	python tools/bootstrap.py .venv $*
	@touch $@
