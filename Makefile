# Short ways into the CMake build. Each target first installs the packages that it lacks.

define HELP
make run [DATA=folder]    Train a small residual network on Fashion-MNIST
make test                 Build and run the tests
make bench [ONEDNN=dir]   Time the operators beside oneDNN (docs/benchmarks.md)
make command              Build $(BUILD)/tools/dnnl-ops, which runs model files
make wheel                Build a manylinux wheel, for this system's glibc, into $(BUILD)/wheel
make wheels               Build and test wheels for glibc 2.28 and each Python, into $(BUILD)/wheels
make test-python          Test the wheel, with test-mxnet and test-torch (downloads both frameworks)
make test-pip             Install it from a source archive and from git (compiles it twice)
make test-models          Export well-known networks and compare results (downloads several GB)
make test-clients         Run piper-tts and three more clients of ONNX Runtime on InferenceSession
make bench-models         Time them beside ONNX Runtime, OpenVINO and llama.cpp
make bench-scaling        Predict the speed-up of three of them on up to 64 cores
make bench-optimizer      Time a step of Adam beside a loop that only moves its bytes
make test-tunings         Run the operator tests under each row of DNNL_OPS_TUNING
make test-asan [QUICK=1]  Run the tests under Clang's AddressSanitizer and UBSan
make test-tsan [QUICK=1]  Run the tests of concurrency under ThreadSanitizer
make soak                 Make 100,000 random calls, fail allocations, and report resident memory
make test-large           Run each family on more than 2^31 elements (needs 10 GB of memory)
make fuzz [SECONDS=600]   Fuzz each file reader, the attribute parser and inference, under Clang
make test-arm             Cross-compile for AArch64 and run the tests under qemu (docs/building.md)
make test-riscv           The same for RISC-V, with and without its vector extension
make test-old-cpu         Run the tests on emulated x86 CPUs without AVX; SHARE=n runs every n-th
make test-conda           Build and test with conda-forge's compiler and dependencies
make test-subdirectory    Build the library inside a parent project, and run the parent's program
make test-long            Run all the long checks that .ci/run leaves out (hours; docs/testing.md)
make install PREFIX=dir   Install the library, the dnnl-ops command, the CMake package and the pkg-config file
make docs                 Write docs/reference.md from the operators' descriptions
make lint                 Check format, layers and static analysis; FILES=... narrows clang-tidy
make format               Format the C++ and Python sources
make clean                Delete the build folder

ARGS="..."                Options for the training program, ctest, pytest or the benchmark
CMAKE_ARGS="..."          Options for CMake, such as -DBUILD_SHARED_LIBS=OFF
MODELS=dir                Where the exported networks and their Python packages go (now $(MODELS))
PYTHON=command            The interpreter that the wheel is for (now $(PYTHON))
TORCH_VERSION=2.8.0       The PyTorch that test-torch fetches, in place of the usual one
TORCH_PYTHON=command      A ready one with PyTorch, ONNX and pytest, and likewise MXNET_PYTHON
BUILD=dir                 The build folder (now $(BUILD))
INSTALL_PACKAGES=0        Neither look for packages nor install any
endef

BUILD ?= build
MODELS ?= $(BUILD)/models
PREFIX ?= /usr/local
export PYTHON ?= python3
TORCH_PYTHON ?= $(BUILD)/env-torch$(TORCH_VERSION)/bin/python
MXNET_PYTHON ?= $(BUILD)/env-mxnet/bin/python
export CMAKE_GENERATOR ?= Ninja

packages = $(if $(filter 0,$(INSTALL_PACKAGES)),:,scripts/install_packages.sh)
# $(call configure,parts,options,subfolder) switches on just those parts, so that no other's packages
# are needed.
configure = cmake -S . -B "$(BUILD)$3" --log-level=WARNING \
  $(foreach part,TESTS EXAMPLES BENCHMARKS TOOLS PYTHON,-DDNNL_OPS_BUILD_$(part)=$(if $(filter $(part),$1),ON,OFF)) \
  $2 $(CMAKE_ARGS)
build = cmake --build "$(BUILD)"
onednn = $(or $(ONEDNN),$(BUILD)/onednn)
fetch_onednn = $(if $(ONEDNN),:,scripts/fetch_onednn.sh "$(onednn)")
use_onednn = -Udnnl_DIR -Ddnnl_ROOT="$$(realpath -m "$(onednn)")"
python_tools = $(BUILD)/python-tools
# A wheel is for the interpreter of these tools, so they are made again for another PYTHON.
python_tools_ready := $(python_tools)/ready-$(shell "$(PYTHON)" -V 2>/dev/null | tr -cd 0-9.)
site = $(abspath $(BUILD))/wheel/site
# $(call pytest,TORCH or MXNET,environment,folders) tests the wheel's files under that interpreter,
# which is made unless the caller has named one.
pytest = $(if $(filter file,$(origin $1_PYTHON)),scripts/python_environment.sh $2 "$($1_PYTHON:/bin/python=)" &&) \
  PYTHONPATH="$(site)" "$($1_PYTHON)" -m pytest $(addprefix tests/python/,$3) $(value ARGS)

.PHONY: help run test bench command test-models bench-models bench-optimizer bench-scaling fuzz install docs lint format clean
.PHONY: wheel wheels unpacked-wheel test-python test-mxnet test-torch test-pip test-clients
.PHONY: test-asan test-tsan soak test-large test-tunings test-long
.PHONY: test-arm test-riscv test-old-cpu test-conda test-subdirectory
.NOTPARALLEL:

help:
	@$(info $(HELP)):

run:
	@$(packages) library examples $(if $(DATA),,dataset)
	@$(call configure,EXAMPLES)
	@$(build) --target dnnl_ops_train
	@"$(BUILD)/examples/dnnl_ops_train" $(if $(DATA),--data "$(DATA)") $(value ARGS)

test:
	@$(packages) library examples tests
	@$(call configure,TESTS EXAMPLES)
	@$(build)
	@ctest --test-dir "$(BUILD)" --output-on-failure --no-tests=error -j "$$(nproc)" $(value ARGS)

test-arm:
	@$(packages) library tests tools arm emulator
	@tests/ports/arm.sh "$(BUILD)/arm" $(value ARGS)

test-riscv:
	@$(packages) library tests tools riscv emulator
	@tests/ports/riscv.sh "$(BUILD)/riscv" $(value ARGS)

test-old-cpu:
	@$(packages) library examples tests emulator
	@$(call configure,TESTS EXAMPLES)
	@$(build) --target dnnl_ops_tests dnnl_ops_kernel_tests
	@tests/ports/old_cpus.sh "$(BUILD)" $(value ARGS)

test-conda:
	@$(packages) library tests
	@tests/ports/conda.sh "$(BUILD)/conda" $(value ARGS)

test-subdirectory:
	@$(packages) library
	@tests/install/subdirectory.sh cmake "$(BUILD)/parent" $(CMAKE_ARGS)

bench:
	@$(packages) library benchmarks
	@$(fetch_onednn)
	@$(call configure,BENCHMARKS,$(use_onednn))
	@$(build) --target dnnl_ops_bench
	@"$(BUILD)/benchmarks/dnnl_ops_bench" $(value ARGS)

bench-optimizer:
	@$(packages) library benchmarks
	@$(call configure,BENCHMARKS)
	@$(build) --target dnnl_ops_bench_optimizer
	@"$(BUILD)/benchmarks/dnnl_ops_bench_optimizer"

command:
	@$(packages) library tools
	@$(call configure,TOOLS)
	@$(build) --target dnnl-ops

# In the usual build folder, so that the library is compiled only once.
wheel: $(python_tools_ready)
	@$(packages) library tools bindings
	@rm -rf "$(BUILD)/wheel"
	@CMAKE_ARGS="$(CMAKE_ARGS)" "$(python_tools)/bin/pip" wheel --disable-pip-version-check --no-deps \
	  --no-build-isolation --config-settings build-dir="$(BUILD)" --wheel-dir "$(BUILD)/wheel/untagged" \
	  --config-settings cmake.define.DNNL_OPS_PATCHELF="$(abspath $(python_tools))/bin/patchelf" .
	@PATH="$(abspath $(python_tools))/bin:$$PATH" auditwheel repair --wheel-dir "$(BUILD)/wheel" \
	  "$(BUILD)"/wheel/untagged/*.whl
	@rm -r "$(BUILD)/wheel/untagged"

wheels:
	@$(packages) library
	@scripts/build_wheels.sh "$(BUILD)/wheels"

unpacked-wheel: wheel
	@"$(python_tools)/bin/pip" install --quiet --disable-pip-version-check --no-deps --target "$(site)" \
	  "$(BUILD)"/wheel/*.whl

test-python: unpacked-wheel test-mxnet test-torch
	@scripts/test_pip_install.sh "$(BUILD)"/wheel/*.whl
	@$(call pytest,TORCH,torch,core onnx_backend)
	@$(call pytest,MXNET,mxnet,core)

test-mxnet: unpacked-wheel
	@$(call pytest,MXNET,mxnet,mxnet_plugin)

test-torch: unpacked-wheel
	@$(call pytest,TORCH,torch,pytorch)

test-pip: $(python_tools_ready)
	@$(packages) library tools bindings
	@rm -rf "$(BUILD)/sdist"
	@"$(python_tools)/bin/python" -c 'from scikit_build_core import build; build.build_sdist("$(BUILD)/sdist")'
	@scripts/test_pip_install.sh "$(BUILD)"/sdist/*.tar.gz
	@scripts/test_pip_install.sh "git+file://$(CURDIR)"

script_of_test-models = test.py
script_of_bench-models = bench.py
script_of_bench-scaling = scaling.py "$(BUILD)/tools/dnnl-ops"
test-models bench-models: unpacked-wheel
bench-scaling: command
test-models bench-models bench-scaling:
	@benchmarks/models/prepare.sh "$(MODELS)"
	@PYTHONPATH="$(site)" "$(MODELS)/python/bin/python" benchmarks/models/$(script_of_$@) "$(MODELS)/exported" $(value ARGS)

test-clients: unpacked-wheel
	@scripts/python_environment.sh clients "$(MODELS)/clients"
	@PYTHONPATH="$(site)" "$(MODELS)/clients/bin/python" benchmarks/models/clients.py $(value ARGS)

test-asan test-tsan:
	@CXX=clang++ $(packages) library tests tools fuzz
	@scripts/sanitize.sh $(if $(filter test-asan,$@),address,thread) "$(BUILD)/$(@:test-%=%)" \
	  $(if $(QUICK),quick,full) $(value ARGS)

soak:
	@$(packages) library tests tools
	@$(call configure,TESTS)
	@$(build) --target dnnl_ops_stress_tests dnnl_ops_memory_report
	@OMP_WAIT_POLICY=passive DNNL_OPS_TEST_SCALE=25 "$(BUILD)/tests/stress/dnnl_ops_stress_tests" $(value ARGS)
	@"$(BUILD)/tests/stress/dnnl_ops_memory_report"

test-large:
	@$(packages) library tests tools
	@$(call configure,TESTS)
	@$(build) --target dnnl_ops_dense_tests
	@"$(BUILD)/tests/stress/dnnl_ops_dense_tests" $(value ARGS)

operator_suites = $(addsuffix .*,$(sort $(shell grep -rhoP '^TEST(_[FP])?\W\K\w+' tests/operators)))
test-tunings:
	@$(packages) library tests tools
	@$(call configure,TESTS)
	@$(build) --target dnnl_ops_tests
	@rows=$$("$(BUILD)/tools/dnnl-ops" info | grep '^tuning rows:') && for row in $${rows#*:}; do \
	  echo "DNNL_OPS_TUNING=$$row" && OMP_WAIT_POLICY=passive DNNL_OPS_TUNING=$$row \
	  "$(BUILD)/tests/dnnl_ops_tests" --gtest_brief=1 --gtest_filter="$$(echo '$(operator_suites)' | tr ' ' :)" \
	  $(value ARGS) || exit; done

# One failure does not stop the other checks, and each is named again at the end.
long_checks = test-tunings test-asan test-tsan soak test-large fuzz test-arm test-riscv \
  $(if $(filter x86_64,$(shell uname -m)),test-old-cpu) test-conda test-subdirectory test-pip wheels test-models \
  test-clients "test-torch TORCH_VERSION=2.8.0" "lint EXHAUSTIVE=1"
test-long:
	@failed=; for check in $(long_checks); do echo "== make $$check"; \
	  $(MAKE) --no-print-directory $$check QUICK= ARGS= || failed="$$failed, $$check"; done; \
	if [ -n "$$failed" ]; then echo "Failed: $${failed#, }" >&2; exit 1; fi

fuzz:
	@CXX=clang++ $(packages) library tests tools fuzz
	@tests/fuzz/run.sh "$(BUILD)/fuzz" $(or $(SECONDS),600) $(value ARGS)

install:
	@$(packages) library tools
	@$(call configure,TOOLS)
	@$(build)
	@cmake --install "$(BUILD)" --prefix "$(PREFIX)"

docs:
	@$(packages) library tools
	@$(call configure,TOOLS)
	@$(build) --target dnnl_ops_reference
	@"$(BUILD)/tools/dnnl_ops_reference" >"$(BUILD)/reference.md"
	@cp "$(BUILD)/reference.md" docs/reference.md

# clang-tidy cannot read GCC's precompiled headers. scripts/tidy.py makes its own.
lint: $(python_tools_ready)
	@$(packages) library examples tests benchmarks bindings lint
	@$(call configure,TESTS EXAMPLES BENCHMARKS PYTHON,$(use_onednn) -DDNNL_OPS_LINT=ON \
	  -DPython_EXECUTABLE="$(abspath $(python_tools))/bin/python" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON,/lint)
	@scripts/lint.sh check "$(BUILD)" $(FILES)

format: $(python_tools_ready)
	@$(packages) format
	@scripts/lint.sh format "$(BUILD)"

$(python_tools_ready): scripts/requirements.txt
	@$(packages) python
	"$(PYTHON)" -m venv --clear "$(python_tools)"
	"$(python_tools)/bin/pip" install --quiet --disable-pip-version-check -r $<
	@touch "$@"

# A mistyped BUILD must not cost anybody a folder.
clean:
	@if [ "$(BUILD)" = build ] || [ -e "$(BUILD)/CMakeCache.txt" -a ! -e "$(BUILD)/CMakeLists.txt" ]; \
	then rm -rf "$(BUILD)"; \
	elif [ -e "$(BUILD)" ]; then echo "$(BUILD) is not a CMake build folder, so it stays." >&2; exit 1; fi
