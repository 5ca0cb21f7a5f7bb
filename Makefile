# Short ways into the CMake build. Each target first installs the packages that it lacks.

define HELP
make run [DATA=folder]    Train a small residual network on Fashion-MNIST
make test                 Build and run the tests
make bench [ONEDNN=dir]   Time the operators beside oneDNN (docs/benchmarks.md)
make command              Build $(BUILD)/tools/dnnl-ops, which runs model files
make test-models          Export well-known networks and compare results (downloads several GB)
make bench-models         Time them beside ONNX Runtime and OpenVINO
make fuzz [SECONDS=600]   Fuzz each file reader, under Clang
make install PREFIX=dir   Install the library, the dnnl-ops command, the CMake package and the pkg-config file
make docs                 Write docs/reference.md from the operators' descriptions
make lint                 Check format, layers and static analysis; FILES=... narrows clang-tidy
make format               Format the C++ and Python sources
make clean                Delete the build folder

ARGS="..."                Options for the training program, ctest or the benchmark
CMAKE_ARGS="..."          Options for CMake, such as -DBUILD_SHARED_LIBS=OFF
MODELS=dir                Where the exported networks and their Python packages go (now $(MODELS))
BUILD=dir                 The build folder (now $(BUILD))
INSTALL_PACKAGES=0        Neither look for packages nor install any
endef

BUILD ?= build
MODELS ?= $(BUILD)/models
PREFIX ?= /usr/local
export CMAKE_GENERATOR ?= Ninja

packages = $(if $(filter 0,$(INSTALL_PACKAGES)),:,scripts/install_packages.sh)
# $(call configure,parts,options,subfolder) switches on just those parts, so that no other's packages
# are needed.
configure = cmake -S . -B "$(BUILD)$3" --log-level=WARNING \
  $(foreach part,TESTS EXAMPLES BENCHMARKS TOOLS,-DDNNL_OPS_BUILD_$(part)=$(if $(filter $(part),$1),ON,OFF)) \
  $2 $(CMAKE_ARGS)
build = cmake --build "$(BUILD)"
onednn = $(or $(ONEDNN),$(BUILD)/onednn)
fetch_onednn = $(if $(ONEDNN),:,scripts/fetch_onednn.sh "$(onednn)")
use_onednn = -Udnnl_DIR -Ddnnl_ROOT="$$(realpath -m "$(onednn)")"
python_tools = $(BUILD)/python-tools

.PHONY: help run test bench command test-models bench-models fuzz install docs lint format clean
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

bench:
	@$(packages) library benchmarks
	@$(fetch_onednn)
	@$(call configure,BENCHMARKS,$(use_onednn))
	@$(build) --target dnnl_ops_bench
	@"$(BUILD)/benchmarks/dnnl_ops_bench" $(value ARGS)

command:
	@$(packages) library tools
	@$(call configure,TOOLS)
	@$(build) --target dnnl-ops

test-models bench-models: command
	@models/prepare.sh "$(MODELS)"
	@"$(MODELS)/python/bin/python" models/$(@:-models=).py "$(BUILD)/tools/dnnl-ops" "$(MODELS)/exported" $(value ARGS)

fuzz:
	@CXX=clang++ $(packages) library tests fuzz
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

# clang-tidy cannot read GCC's precompiled headers, and without them it also finds missing includes.
lint: $(python_tools)/ready
	@$(packages) library examples tests benchmarks lint
	@$(call configure,TESTS EXAMPLES BENCHMARKS,$(use_onednn) -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON,/lint)
	@scripts/lint.sh check "$(BUILD)" $(FILES)

format: $(python_tools)/ready
	@$(packages) format
	@scripts/lint.sh format "$(BUILD)"

$(python_tools)/ready: scripts/requirements.txt
	@$(packages) python
	python3 -m venv "$(python_tools)"
	"$(python_tools)/bin/pip" install --quiet --disable-pip-version-check -r $<
	@touch "$@"

# A mistyped BUILD must not cost anybody a folder.
clean:
	@if [ "$(BUILD)" = build ] || [ -e "$(BUILD)/CMakeCache.txt" -a ! -e "$(BUILD)/CMakeLists.txt" ]; \
	then rm -rf "$(BUILD)"; \
	elif [ -e "$(BUILD)" ]; then echo "$(BUILD) is not a CMake build folder, so it stays." >&2; exit 1; fi
