// Models and their streams, for C.
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "c_api/arrays.h"
#include "c_api/boundary.h"
#include "c_api/options.h"
#include "dnnl_ops/io.h"
#include "dnnl_ops/stream.h"

using namespace dnnl_ops;
using namespace dnnl_ops::c_api;

struct dnnl_ops_model {
  CompiledGraph graph;
  dnnl_ops_options options;
  PortList inputs;
  PortList outputs;
};

struct dnnl_ops_stream {
  Stream stream;
  PortList inputs;
  PortList outputs;
};

namespace {

dnnl_ops_model* NewModel(const Graph& graph, const dnnl_ops_options& options) {
  return new dnnl_ops_model{CompiledGraph(graph, CompileOptionsOf(options)), options,
                            PortList(graph.inputs()), PortList(graph.outputs())};
}

CompiledGraph GraphFor(const dnnl_ops_model& model, const dnnl_ops_options& options) {
  CheckOnlySeedChanges(model.options, options);
  const std::optional<int64_t> seed = options.seed ? options.seed : model.options.seed;
  return seed ? model.graph.WithSeed(*seed) : model.graph;
}

void CheckOutputCount(const char* owner, const PortList& ports, size_t count) {
  Require(count == ports.size(), "the ", owner, " has ", ports.size(), " outputs, not ", count);
}

}  // namespace

dnnl_ops_status dnnl_ops_model_load(const char* path, const char* params_path,
                                    const dnnl_ops_options* options, dnnl_ops_model** model) {
  return Guard(__func__, [&] {
    Given(model, "model");
    *model = NewModel(LoadModel(Given(path, "path"), params_path != nullptr ? params_path : ""),
                      OptionsAt(options));
  });
}

dnnl_ops_status dnnl_ops_model_parse(const void* bytes, size_t size,
                                     const dnnl_ops_options* options, dnnl_ops_model** model) {
  return Guard(__func__, [&] {
    Given(model, "model");
    *model = NewModel(ParseOnnx({static_cast<const char*>(Given(bytes, "bytes")), size}),
                      OptionsAt(options));
  });
}

dnnl_ops_status dnnl_ops_model_inputs(const dnnl_ops_model* model, const dnnl_ops_port** ports,
                                      size_t* count) {
  return Guard(__func__, [&] { Given(model, "model")->inputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_model_outputs(const dnnl_ops_model* model, const dnnl_ops_port** ports,
                                       size_t* count) {
  return Guard(__func__, [&] { Given(model, "model")->outputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_model_run(const dnnl_ops_model* model, const dnnl_ops_options* options,
                                   dnnl_ops_array* const* inputs, size_t input_count,
                                   dnnl_ops_array** outputs, size_t output_count) {
  return Guard(__func__, [&] {
    CheckOutputCount("model", Given(model, "model")->outputs, output_count);
    Outputs results(outputs, output_count);
    results.Deliver(GraphFor(*model, OptionsAt(options))
                        .RunInto(ReadInputs(inputs, input_count), results.Targets()));
  });
}

void dnnl_ops_model_free(dnnl_ops_model* model) { delete model; }

dnnl_ops_status dnnl_ops_stream_create(const dnnl_ops_model* model, const dnnl_ops_options* options,
                                       const char* const* from, const char* const* to, size_t count,
                                       dnnl_ops_stream** stream) {
  return Guard(__func__, [&] {
    Given(stream, "stream");
    Require(Given(model, "model")->options.is_train != 1, "a model that trains has no streams");
    std::map<std::string, std::string> carried;
    for (size_t i = 0; i < count; ++i) {
      const char* output = GivenEntry(from, i, "from");
      Require(carried.emplace(output, GivenEntry(to, i, "to")).second, "the output '", output,
              "' is given twice");
    }
    Stream made(GraphFor(*model, OptionsAt(options)), carried);
    const std::vector<InputInfo> inputs = made.inputs();
    std::vector<OutputInfo> outputs;
    for (const OutputInfo& output : model->graph.outputs()) {
      if (made.carried().count(output.name) == 0) outputs.push_back(output);
    }
    *stream = new dnnl_ops_stream{std::move(made), PortList(inputs), PortList(std::move(outputs))};
  });
}

dnnl_ops_status dnnl_ops_stream_inputs(const dnnl_ops_stream* stream, const dnnl_ops_port** ports,
                                       size_t* count) {
  return Guard(__func__, [&] { Given(stream, "stream")->inputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_stream_outputs(const dnnl_ops_stream* stream, const dnnl_ops_port** ports,
                                        size_t* count) {
  return Guard(__func__, [&] { Given(stream, "stream")->outputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_stream_run(dnnl_ops_stream* stream, const char* const* names,
                                    dnnl_ops_array* const* inputs, size_t input_count,
                                    dnnl_ops_array** outputs, size_t output_count) {
  return Guard(__func__, [&] {
    CheckOutputCount("stream", Given(stream, "stream")->outputs, output_count);
    Outputs results(outputs, output_count);
    for (size_t i = 0; i < output_count; ++i)
      Require(outputs[i] == nullptr, "outputs[", i, "] must be null: a stream makes its outputs");
    const std::vector<NDArray> arrays = ReadInputs(inputs, input_count);
    if (names == nullptr) return results.Deliver(stream->stream.Run(arrays));
    std::map<std::string, NDArray> named;
    for (size_t i = 0; i < input_count; ++i) {
      const char* name = GivenEntry(names, i, "names");
      Require(named.emplace(name, arrays[i]).second, "the input '", name, "' is given twice");
    }
    results.Deliver(stream->stream.RunNamed(named));
  });
}

dnnl_ops_status dnnl_ops_stream_length(const dnnl_ops_stream* stream, int64_t* length) {
  return Guard(__func__,
               [&] { *Given(length, "length") = Given(stream, "stream")->stream.length(); });
}

dnnl_ops_status dnnl_ops_stream_truncate(dnnl_ops_stream* stream, int64_t length) {
  return Guard(__func__, [&] { Given(stream, "stream")->stream.Truncate(length); });
}

dnnl_ops_status dnnl_ops_stream_reset(dnnl_ops_stream* stream) {
  return Guard(__func__, [&] { Given(stream, "stream")->stream.Reset(); });
}

void dnnl_ops_stream_free(dnnl_ops_stream* stream) { delete stream; }
