// NumPy's and MXNet's files.
#include <algorithm>

#include "dnnl_ops/io.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/folder.h"

namespace dnnl_ops::test {
namespace {

template <typename T>
std::string Bytes(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string Npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY" + Bytes<uint16_t>({1, static_cast<uint16_t>(header.size())}) + header + data;
}
std::string Npy(const std::string& type, const char* fortran, const char* shape,
                const std::string& data) {
  return Npy(
      "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n",
      data);
}

void ExpectEveryTruncationRefused(const std::string& whole,
                                  const std::function<void(std::string_view)>& parse) {
  parse(whole);
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(parse(whole.substr(0, size)), std::runtime_error) << size;
}

TEST(Npy, ReadsEitherOrderAndEndianness) {
  const std::string floats = Bytes<float>({1, 2, 3, 4, 5, 6});
  EXPECT_EQ(ValuesOf(ParseNpy(Npy("<f4", "False", "(2, 3)", floats))), (Values{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(ValuesOf(ParseNpy(Npy("<f4", "True", "(2L, 3L)", floats))), (Values{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(ValuesOf(ParseNpy(Npy(">i4", "False", "(1,)", std::string("\0\0\1\2", 4)))),
            Values{258});
  EXPECT_EQ(ValuesOf(ParseNpy(Npy(R"({"shape":(),"fortran_order":False,"descr":"|b1"})", "\5"))),
            Values{1});
}

TEST(Npy, RefusesWhatIsWrong) {
  const std::string one = Bytes<float>({1});
  ExpectEveryTruncationRefused(Npy("<f4", "False", "(1,)", one), ParseNpy);
  EXPECT_ERROR(ParseNpy(Npy("|O", "False", "(1,)", one)), "'|O'");
  EXPECT_ERROR(ParseNpy(Npy("<f4", "False", "(1,)", one + one)), "4 bytes follow");
  EXPECT_ERROR(ParseNpy(Npy("<f4", "False", "(99999999999,)", one)), "truncated", "99999999999");
  EXPECT_ERROR(ParseNpy(Npy("<f4", "False", "(1.5,)", one)), "(1.5,)");
  EXPECT_ERROR(ParseNpy(Npy("<f4", "Maybe", "(1,)", one)), "fortran_order");
  EXPECT_ERROR(ParseNpy(Npy(std::string(20000, ' '), "")), "limit");
}

TEST(Files, KeepWhatIsSaved) {
  const Folder folder;
  NamedArrays arrays = {
      {"scalar", ToArray({{}, 3.0})}, {"none", NDArray()}, {"", NDArray(TShape{0, 2})}};
  for (const int dtype :
       {kFloat32, kFloat64, kFloat16, kBfloat16, kInt8, kUint8, kInt32, kInt64, kBool}) {
    const Tensor tensor = Random(1, dtype).Normal({2, 3, 4});
    arrays.emplace_back(Text("arg:\xC3\xA9\n", dtype),
                        ToArray(tensor, Layout::ChannelsLast(tensor.shape), dtype));
  }
  SaveParams(folder.Path("a.params"), arrays);
  const NamedArrays loaded = LoadParams(folder.Path("a.params"));
  ASSERT_EQ(loaded.size(), arrays.size());
  const auto expect_same = [](const NDArray& actual, const NDArray& array) {
    EXPECT_EQ(actual.shape(), array.shape());
    EXPECT_EQ(actual.dtype(), array.dtype());
    EXPECT_EQ(ValuesOf(actual), ValuesOf(array));
  };
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto& [name, array] = arrays[i];
    EXPECT_EQ(loaded[i].first, name);
    ASSERT_EQ(loaded[i].second.is_none(), array.is_none());
    if (array.is_none()) continue;
    expect_same(loaded[i].second, array);
    if (array.dtype() == kBfloat16) continue;
    SaveNpy(folder.Path("a.npy"), array);
    expect_same(LoadNpy(folder.Path("a.npy")), array);
  }
  ExpectEveryTruncationRefused(folder.Read("a.params"), ParseParams);

  const std::string before = folder.Read("a.params");
  EXPECT_ERROR(SaveParams(folder.Path("a.params"), {{"w", NDArray(TShape{2}, kFloat8E5M2)}}),
               "a.params", "float8_e5m2");
  EXPECT_EQ(folder.Read("a.params"), before);
  EXPECT_ERROR(SaveNpy(folder.Path("a.npy"), NDArray(TShape{2}, kBfloat16)), "bfloat16");
  EXPECT_ERROR(SaveNpy(folder.Path("no/a.npy"), arrays[0].second), "no/a.npy", "cannot be written");
}

std::string Params(const std::string& record) {
  return Bytes<uint64_t>({0x112, 0, 1}) + record + Bytes<uint64_t>({1, 1}) + "w";
}
std::string Shape(std::initializer_list<int64_t> sizes) {
  return Bytes<int32_t>({static_cast<int32_t>(sizes.size())}) + Bytes(sizes);
}

TEST(Params, ReadsEveryVersion) {
  const std::string gpu_float32 = Bytes<int32_t>({2, 1, kFloat32});
  const std::string data = gpu_float32 + Bytes<float>({1, 2});
  const auto values = [](const std::string& record) {
    return ValuesOf(ParseParams(Params(record)).at(0).second);
  };
  EXPECT_EQ(values(Bytes<uint32_t>({2, 1, 2}) + data), (Values{1, 2}));
  EXPECT_EQ(values(Bytes<uint32_t>({0xF993FAC8}) + Shape({1, 2}) + data), (Values{1, 2}));
  EXPECT_EQ(values(Bytes<uint32_t>({0xF993FAC9, 0}) + Shape({2}) + data), (Values{1, 2}));
  EXPECT_EQ(values(Bytes<uint32_t>({0xF993FACA, 0}) + Shape({2}) + data), (Values{1, 2}));

  const std::string int64 = Bytes<int32_t>({kInt64});
  const std::string rows = Bytes<uint32_t>({0xF993FAC9, 1}) + Shape({1, 2}) + Shape({3, 2}) +
                           gpu_float32 + int64 + Shape({1}) + Bytes<float>({1, 2});
  EXPECT_EQ(values(rows + Bytes<int64_t>({1})), (Values{0, 0, 1, 2, 0, 0}));
  EXPECT_ERROR(values(rows + Bytes<int64_t>({3})), "array 0", "index 3");
  const std::string matrix = Bytes<uint32_t>({0xF993FAC9, 2}) + Shape({2}) + Shape({3, 2}) +
                             gpu_float32 + int64 + Shape({4}) + int64 + Shape({2}) +
                             Bytes<float>({1, 2});
  EXPECT_EQ(values(matrix + Bytes<int64_t>({0, 1, 1, 2, 1, 0})), (Values{0, 1, 0, 0, 2, 0}));
  EXPECT_ERROR(values(matrix + Bytes<int64_t>({0, 5, 1, 2, 1, 0})), "sparse indices");

  EXPECT_ERROR(values(Bytes<uint32_t>({17})), "rank is 17");
  EXPECT_ERROR(values(Bytes<uint32_t>({1, 4000000000}) + data), "truncated");
  EXPECT_ERROR(ParseParams(Bytes<uint64_t>({0x112, 0, uint64_t{1} << 60})), "limit");
}

TEST(Params, ReadsNumpysArchive) {
  const std::string member = Npy("<f4", "False", "(1,)", Bytes<float>({7}));
  const auto size = static_cast<uint32_t>(member.size());
  const auto archive = [&](uint16_t method) {
    const std::string header = Bytes<uint16_t>({20, 0, method, 0, 0}) +
                               Bytes<uint32_t>({0, size, size}) + Bytes<uint16_t>({5, 0});
    const std::string first = "PK\3\4" + header + "w.npy" + member;
    const std::string entry =
        "PK\1\2" + Bytes<uint16_t>({20}) + header + std::string(14, '\0') + "w.npy";
    return first + entry + "PK\5\6" + Bytes<uint16_t>({0, 0, 1, 1}) +
           Bytes({static_cast<uint32_t>(entry.size()), static_cast<uint32_t>(first.size())});
  };
  const NamedArrays arrays = ParseParams(archive(0));
  EXPECT_EQ(arrays.at(0).first, "w");
  EXPECT_EQ(ValuesOf(arrays.at(0).second), Values{7});
  ExpectEveryTruncationRefused(archive(0), ParseParams);
  EXPECT_ERROR(ParseParams(archive(8)), "compressed");
}

constexpr const char* kSymbol = R"json({
  "nodes": [
    {"op": "null", "name": "data", "inputs": []},
    {"op": "null", "name": "w", "attrs": {"__shape__": "(2, 0)"}, "inputs": []},
    {"op": "FullyConnected", "name": "fc", "attrs": {"num_hidden": "2", "no_bias": "True"},
     "inputs": [[0, 0, 0], [1, 0, 0]]},
    {"op": "Dropout", "name": "drop", "attrs": {"p": "0.5"}, "inputs": [[2, 0, 0]]},
    {"op": "null", "name": "label", "inputs": []},
    {"op": "SoftmaxOutput", "name": "caf\u00e9", "inputs": [[3, 0, 0], [4, 0, 0]]},
    {"op": "SliceChannel", "name": "parts", "attrs": {"num_outputs": "2"}, "inputs": [[2, 0, 0]]}
  ],
  "arg_nodes": [0, 1, 4],
  "heads": [[5, 0, 0], [6, 1, 0]],
  "attrs": {"mxnet_version": ["int", 10901]}
}
)json";

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

NamedArrays SymbolParams() { return {{"arg:w", ToArray({{2, 2}, {1, 2, 2, 1}})}}; }

TEST(Symbol, LoadsHoweverItWasSaved) {
  const Folder folder;
  SaveParams(folder.Path("m-0000.params"), SymbolParams());
  for (const std::string& text :
       {std::string(kSymbol), "\xEF\xBB\xBF" + Replaced(kSymbol, "\n", "\r\n")}) {
    const Graph graph = LoadModel(folder.Write("m-symbol.json", text));
    EXPECT_EQ(graph.output_names(),
              (std::vector<std::string>{"caf\xC3\xA9_output", "parts_output1"}));
    const Arrays outputs = CompiledGraph(graph).RunNamed({{"data", ToArray({{1, 2}, {3, 3}})}});
    EXPECT_EQ(ValuesOf(outputs[0]), (Values{0.5, 0.5}));
    EXPECT_EQ(ValuesOf(outputs[1]), Values{9});
  }
  EXPECT_ERROR(LoadModel(folder.Write("other-symbol.json", kSymbol)), "other-0000.params",
               "cannot be opened");
}

TEST(Symbol, ReadsTheOldestForm) {
  const char* const text = R"({"nodes": [
    {"op": "null", "param": {}, "name": "data", "inputs": [], "backward_source_id": -1},
    {"op": "null", "name": "bn_gamma", "inputs": []}, {"op": "null", "name": "bn_beta", "inputs": []},
    {"op": "BatchNorm", "param": {"eps": "1", "fix_gamma": "False"}, "attr": {"gamma_lr_mult": "0"}, "name": "bn", "inputs": [[0, 0], [1, 0], [2, 0]]},
    {"op": "SoftmaxActivation", "param": {"mode": "channel"}, "name": "p", "inputs": [[3, 0]]}
  ], "heads": [[3, 0], [4, 0]]})";
  const auto one = [](double value) { return ToArray({{1}, value}); };
  const Graph graph = ParseSymbol(text, {{"arg:bn_gamma", one(6)},
                                         {"arg:bn_beta", one(1)},
                                         {"aux:bn_moving_mean", one(2)},
                                         {"aux:bn_moving_var", one(3)}});
  const Arrays outputs = CompiledGraph(graph).Run({ToArray({{1, 1, 2}, {2, 4}})});
  EXPECT_EQ(ValuesOf(outputs[0]), (Values{1, 7}));
  EXPECT_EQ(ValuesOf(outputs[1]), (Values{1, 1}));
}

TEST(Symbol, RefusesWhatIsWrong) {
  const auto parse = [](const std::string& from, const std::string& to) {
    ParseSymbol(Replaced(kSymbol, from, to), SymbolParams());
  };
  EXPECT_ERROR(
      ParseSymbol(Replaced(Replaced(kSymbol, "Dropout", "ROIPooling"), "SliceChannel", "Custom"),
                  {}),
      "not supported: Custom, ROIPooling");
  EXPECT_ERROR(parse("[[0, 0, 0], [1", "[[3, 0, 0], [1"), "node 2", "cycles");
  EXPECT_ERROR(parse("[6, 1, 0]", "[6, 2, 0]"), "'parts' has no output 2");
  EXPECT_ERROR(parse("[6, 1, 0]", "[-6, 1, 0]"), "'heads'");
  EXPECT_ERROR(parse("\"2\", \"no_bias\"", "\"two\", \"no_bias\""), "'fc'", "num_hidden", "two");
  EXPECT_ERROR(parse("\"w\"", "\"weight\""), "no parameter has the name of a variable");
  EXPECT_ERROR(ParseSymbol(std::string(kSymbol, 200), {}), "not valid JSON", "line");
  EXPECT_ERROR(ParseSymbol(std::string(100000, '['), {}), "32 levels");
  EXPECT_ERROR(ParseSymbol(std::string((32 << 20) + 1, ' '), {}), "32 MiB");
  EXPECT_ERROR(ParseSymbol("[]", {}), "'nodes'");
}

}  // namespace
}  // namespace dnnl_ops::test
