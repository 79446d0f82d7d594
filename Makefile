# `make demo` and `make test` need only a compiler, make and Python: they install the rest into .venv.
PYTHON ?= python3
CLANG ?= clang++
FUZZ_TARGETS ?= onnx darknet calls
FUZZ_SECONDS ?= 1800
VENV := $(CURDIR)/.venv

export PATH := $(VENV)/bin:$(PATH)
export CONVLITE_BUILD := $(CURDIR)/build/test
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
WITH_LIBRARY = LD_LIBRARY_PATH=$(CONVLITE_BUILD)/c_api$(addprefix :,$(LD_LIBRARY_PATH))
CARGO = cd rust && CONVLITE_LIB_DIR=$(CONVLITE_BUILD)/c_api $(WITH_LIBRARY) \
        LIBCLANG_PATH=$$(echo $(VENV)/lib/python*/site-packages/clang/native) cargo
installed = $(addprefix .venv/has-,$(1))

.PHONY: demo test build test-native test-python test-fuzz test-rust test-packages test-neon test-threads test-faults fuzz lint format bindings operators wheel bench-calls clean
.NOTPARALLEL:

demo: $(call installed,python demo $(if $(GPU),cuda))
	$(CONFIGURE) -B build/demo $(if $(GPU),$(call cuda_flags,$(GPU)),-DCONVLITE_CUDA=OFF)
	cmake --build build/demo
	python -m convlite demo

test: test-native test-threads test-python test-fuzz test-rust lint

# Between them, sm_80 and sm_90a compile every kernel.
build: $(call installed,python cuda)
	$(CONFIGURE) -B build/test -DCONVLITE_TESTS=ON $(call cuda_flags,80 90a $(GPU))
	cmake --build build/test

test-native: build
	ctest --test-dir build/test --output-on-failure --parallel $(shell nproc)

# ThreadSanitizer does not follow a fork, and older ones need addresses that are not randomised.
test-threads: $(call installed,python)
	cmake -G Ninja --log-level=WARNING -B build/threads -DCONVLITE_TESTS=ON -DCONVLITE_PYTHON=OFF \
	      -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread"
	cmake --build build/threads --target convlite_fault_tests
	$$(setarch -R true && echo setarch -R) build/threads/test/faults/convlite_fault_tests \
	    --gtest_filter='Threads.*:Lifetimes.*:Signals.*:Exit.*'

# Every fault and a million runs, where test-native takes a sample. Nothing else may be using the GPU.
test-faults: build
	CONVLITE_THOROUGH=1 build/test/test/faults/convlite_fault_tests

test-python: build $(call installed,demo test rust)
	rm -rf build/seeds
	CONVLITE_SEEDS=$(CURDIR)/build/seeds python -m pytest

# The fuzz targets, on the models that the Python tests ran and a fixed series of their mutations.
test-fuzz: test-python
	for target in $(FUZZ_TARGETS); do \
	  build/test/test/fuzz/convlite_fuzz --target=$$target -runs=20000 build/seeds/$$target || exit; \
	done

# The kernel tests, random graphs and libFuzzer, under the address and undefined-behaviour sanitizers. It needs Clang.
fuzz: $(if $(wildcard build/seeds),,test-python)
	CC=$(subst ++,,$(CLANG)) CXX=$(CLANG) cmake -G Ninja --log-level=WARNING -B build/fuzz -DCONVLITE_FUZZING=ON \
	      -DCONVLITE_TESTS=ON -DCONVLITE_STATIC=ON -DCONVLITE_PYTHON=OFF
	cmake --build build/fuzz --target convlite_tests convlite_random convlite_fuzz
	build/fuzz/test/cpp/convlite_tests --gtest_brief=1
	build/fuzz/test/random/convlite_random cpu 0 2000
	for target in $(FUZZ_TARGETS); do \
	  mkdir -p build/corpus/$$target && \
	  build/fuzz/test/fuzz/convlite_fuzz --target=$$target -max_total_time=$(FUZZ_SECONDS) -max_len=32000 -timeout=120 \
	      -entropic=0 -use_counters=0 -artifact_prefix=build/$$target- build/corpus/$$target build/seeds/$$target || exit; \
	done

test-rust: build $(call installed,test rust)
	$(CARGO) test --locked --all-features

# Builds the wheel and the crates from source, each way that a user can, which takes four times a build.
test-packages: build $(call installed,test rust packaging)
	python -m pytest -m packages test/python/test_packages.py

# The kernel tests for 64-bit Arm, under emulation. It needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-neon: $(call installed,python)
	cmake -G Ninja --log-level=WARNING -B build/neon -DCONVLITE_TESTS=ON -DCONVLITE_PYTHON=OFF \
	      --toolchain cmake/aarch64.cmake
	cmake --build build/neon --target convlite_tests
	ctest --test-dir build/neon --verbose --timeout 0 --tests-regex convlite_tests

lint: build $(call installed,demo test lint rust)
	@clang-format --dry-run --Werror $(NATIVE_FILES)
	python tools/check_includes.py
	ruff format --check
	ruff check
	mypy
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-features --all-targets -- --deny warnings
	python tools/tidy.py build/test

format: $(call installed,python lint rust)
	@clang-format -i $(NATIVE_FILES)
	ruff format
	$(CARGO) fmt

bindings: build $(call installed,test rust)
	export CONVLITE_WRITE_BINDINGS=1 && $(CARGO) test --package convlite-sys

operators: build
	python tools/list_operators.py

wheel: $(call installed,python cuda packaging)
	CUDACXX=$(VENV)/cuda/bin/nvcc python -m pip wheel --no-deps -Ccmake.define.CONVLITE_CUDA=ON -w build/wheel .
	auditwheel repair -w dist build/wheel/*.whl

bench-calls: build $(call installed,test rust)
	$(CARGO) build --release --example calls
	$(WITH_LIBRARY) python -m bench.calls build/test/convlite_calls rust/target/release/examples/calls

clean:
	rm -rf build dist rust/target python/convlite/*.so python/convlite/*.so.*

.venv/has-python: pyproject.toml
	PATH="$${PATH#*:}" $(PYTHON) tools/bootstrap.py .venv python
	@touch $@

.venv/has-%: .venv/has-python
	python tools/bootstrap.py .venv $*
	@touch $@
