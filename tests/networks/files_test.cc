// NumPy's and MXNet's files.
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "dnnl_ops/io.h"
#include "harness/harness.h"
#include "harness/process.h"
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

TEST(Npy, ReadsEverySpellingOfAType) {
  for (const char* type : {"f4", "=f4", "f", "<f", "float32"})
    EXPECT_EQ(ValuesOf(ParseNpy(Npy(type, "False", "(\t1,\n)", Bytes<float>({3})))), Values{3});
  const std::pair<const char*, double> bytes[] = {{"b", -2}, {"B", 254}, {"b1", 1}, {"?", 1}};
  for (const auto& [type, value] : bytes)
    EXPECT_EQ(ValuesOf(ParseNpy(Npy(type, "False", "()", "\xfe"))), Values{value}) << type;
  for (const char* type : {"", "<", "u2", "f44", "<<f4"})
    EXPECT_ERROR(ParseNpy(Npy(type, "False", "()", Bytes<float>({3}))), "its type");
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

TEST(Files, AreWrittenThroughLinks) {
  namespace fs = std::filesystem;
  const Folder folder;
  fs::create_directory(folder.Path("real"));
  fs::create_symlink("real/middle", folder.Path("link"));
  fs::create_symlink("a.params", folder.Path("real/middle"));
  for (const double value : {1, 2}) {  // At first the links lead to nothing.
    SaveParams(folder.Path("link"), {{"w", ToArray({{1}, value})}});
    EXPECT_TRUE(fs::is_symlink(folder.Path("link")) && fs::is_symlink(folder.Path("real/middle")));
    EXPECT_EQ(ValuesOf(LoadParams(folder.Path("real/a.params"))[0].second), Values{value});
  }
  for (const char* target : {"bad", "no/a.npy"}) {
    fs::create_symlink(target, folder.Path("bad"));
    EXPECT_ERROR(SaveNpy(folder.Path("bad"), NDArray(TShape{1})), "cannot be written");
    EXPECT_EQ(fs::read_symlink(folder.Path("bad")), target);
    fs::remove(folder.Path("bad"));
  }
}

TEST(Files, MayHaveTheLongestNameAndKeepTheirMode) {
  const Folder folder;
  const std::string path = folder.Write(std::string(255, 'a'), "old");
  ASSERT_EQ(chmod(path.c_str(), 0640), 0);
  SaveNpy(path, ToArray({{1}, 2.0}));
  EXPECT_EQ(ValuesOf(LoadNpy(path)), Values{2});
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms{0640});
}

TEST(Files, StayAsTheyWereIfTheyCannotBeWritten) {
  const Folder folder;
  const std::string path = folder.Write("a", "old");
  const NDArray array(TShape{100000});
  ExpectInForkedChild([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit room = {100000, 100000};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &room), 0);
    EXPECT_ERROR(SaveNpy(path, array), "cannot be written", "too large");
    EXPECT_ERROR(SaveParams(path, {{"w", array}}), "cannot be written", "too large");
    ASSERT_EQ(chmod(path.c_str(), 0444) | chmod(folder.Path("").c_str(), 0777), 0);
    // Root may write any file.
    if (geteuid() == 0 && setuid(65534) != 0) return;
    EXPECT_ERROR(SaveNpy(path, NDArray(TShape{1})), "Permission denied");
  });
  EXPECT_EQ(folder.Read("a"), "old");
  EXPECT_EQ(folder.CountFiles(), 1);
}

TEST(Files, ThatAreGitLfsPointersAreCalledSo) {
  const Folder folder;
  for (const char* name : {"m.onnx", "m-symbol.json"})
    EXPECT_ERROR(LoadModel(folder.Write(name, LfsPointer())), name, "Git LFS pointer");
  EXPECT_ERROR(LoadParams(folder.Path("m.onnx")), "Git LFS pointer");
  EXPECT_ERROR(LoadNpy(folder.Path("m.onnx")), "Git LFS pointer");
  EXPECT_ERROR(ParseOnnx(LfsPointer()), "Git LFS pointer");
  EXPECT_ERROR(ParseSymbol(LfsPointer(), {}), "Git LFS pointer");
  EXPECT_ERROR(ParseParams(LfsPointer()), "Git LFS pointer");
  EXPECT_ERROR(ParseNpy(LfsPointer()), "Git LFS pointer");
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

// MXNet saves the storage shape that an array had before it was computed.
TEST(Params, TakesTheSizeOfSparseDataFromItsIndices) {
  const std::string header = Shape({3, 2}) + Bytes<int32_t>({1, 0, kFloat32, kInt64});
  const NamedArrays matrix =
      ParseParams(Params(Bytes<uint32_t>({0xF993FAC9, 2}) + Shape({0}) + header + Shape({4}) +
                         Bytes<int32_t>({kInt64}) + Shape({2}) + Bytes<float>({1, 2}) +
                         Bytes<int64_t>({0, 1, 1, 2, 0, 1})));
  EXPECT_EQ(matrix.at(0).first, "w");
  EXPECT_EQ(ValuesOf(matrix.at(0).second), (Values{1, 0, 0, 0, 0, 2}));
  const NamedArrays rows =
      ParseParams(Params(Bytes<uint32_t>({0xF993FAC9, 1}) + Shape({0, 2}) + header + Shape({1}) +
                         Bytes<float>({1, 2}) + Bytes<int64_t>({2})));
  EXPECT_EQ(ValuesOf(rows.at(0).second), (Values{0, 0, 0, 0, 1, 2}));
}

TEST(Params, RefusesBytesThatAreLeftOver) {
  const std::string whole = Params(Bytes<uint32_t>({0xF993FAC9, 0, 0}));
  EXPECT_EQ(ParseParams(whole).size(), 1u);
  EXPECT_ERROR(ParseParams(whole + "abc"), "3 bytes follow");
}

TEST(Params, HaveOneVersionThoughAMixtureIsRead) {
  const auto record = [](uint32_t version, const std::string& shape) {
    return Bytes<uint32_t>({version, 0}) + shape + Bytes<int32_t>({1, 0, kFloat32}) +
           Bytes<float>({7});
  };
  const auto file = [](const std::string& records) {
    return Bytes<uint64_t>({0x112, 0, 3}) + records + Bytes<uint64_t>({0});
  };
  const std::string scalar = record(0xF993FACA, Shape({}));
  const NamedArrays arrays = ParseParams(
      file(record(0xF993FAC9, Shape({1})) + scalar + Bytes<uint32_t>({0xF993FAC9, 0, 0})));
  const Folder folder;
  SaveParams(folder.Path("a"), arrays);
  EXPECT_EQ(folder.Read("a"), file(record(0xF993FACA, Shape({1})) + scalar +
                                   Bytes<uint32_t>({0xF993FACA, 0, UINT32_MAX})));
  SaveParams(folder.Path("a"), {arrays[0], arrays[0], arrays[2]});
  const std::string vector = record(0xF993FAC9, Shape({1}));
  EXPECT_EQ(folder.Read("a"), file(vector + vector + Bytes<uint32_t>({0xF993FAC9, 0, 0})));
}

// An archive of w = [7], which claims `count` arrays. A wide one has every number in zip64's
// fields.
std::string Npz(bool wide, uint16_t method = 0, uint16_t count = 1) {
  const std::string member = Npy("<f4", "False", "(1,)", Bytes<float>({7}));
  const auto narrow = [&](size_t value) {
    return wide ? UINT32_MAX : static_cast<uint32_t>(value);
  };
  const std::string extra =
      wide ? Bytes<uint16_t>({9, 2, 0, 1, 24}) + Bytes<uint64_t>({member.size(), member.size(), 0})
           : "";
  const std::string header = Bytes<uint16_t>({20, 0, method, 0, 0}) +
                             Bytes<uint32_t>({0, narrow(member.size()), narrow(member.size())}) +
                             Bytes<uint16_t>({5, static_cast<uint16_t>(extra.size())});
  const std::string first = "PK\3\4" + header + "w.npy" + extra + member;
  const std::string entry = "PK\1\2" + Bytes<uint16_t>({20}) + header + std::string(10, '\0') +
                            Bytes({narrow(0)}) + "w.npy" + extra;
  const std::string wide_end =
      "PK\6\6" + Bytes<uint64_t>({44}) + std::string(12, '\0') +
      Bytes<uint64_t>({count, count, entry.size(), first.size()}) + "PK\6\7" +
      Bytes<uint32_t>({0}) + Bytes<uint64_t>({first.size() + entry.size()}) + Bytes<uint32_t>({1});
  const uint16_t narrow_count = wide ? UINT16_MAX : count;
  return first + entry + (wide ? wide_end : "") + "PK\5\6" +
         Bytes<uint16_t>({0, 0, narrow_count, narrow_count}) +
         Bytes({narrow(entry.size()), narrow(first.size())}) + Bytes<uint16_t>({2}) + "hi";
}

TEST(Params, ReadsNumpysArchive) {
  for (const bool wide : {false, true}) {
    EXPECT_ERROR(ParseParams(Npz(wide, 8)), "compressed");
    EXPECT_ERROR(ParseParams(Npz(wide, 0, 0)), "more than the 0 arrays");
    EXPECT_ERROR(ParseParams(Npz(wide) + "abc"), "3 bytes follow");
    const NamedArrays arrays = ParseParams(Npz(wide));
    EXPECT_EQ(arrays.at(0).first, "w");
    EXPECT_EQ(ValuesOf(arrays.at(0).second), Values{7});
    ExpectEveryTruncationRefused(Npz(wide), ParseParams);
  }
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

TEST(Symbol, MayHaveItsNameInCapitals) {
  const Folder folder;
  SaveParams(folder.Path("m-0000.params"), SymbolParams());
  for (const char* name : {"m-symbol.JSON", "m-Symbol.json"})
    EXPECT_EQ(LoadModel(folder.Write(name, kSymbol)).inputs().size(), 1u);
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
      ParseSymbol(Replaced(Replaced(kSymbol, "Dropout", "SVMOutput"), "SliceChannel", "Custom"),
                  {}),
      "not supported: Custom, SVMOutput");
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
