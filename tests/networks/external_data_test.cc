// Where a model's files may lie, which versions they may have, and what a change to them does.

#include <atomic>
#include <thread>

#include "dnnl_ops/io.h"
#include "harness/throws.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

namespace fs = std::filesystem;

std::string External(const std::string& location) {
  return Field(14, 1) + Field(13, Field(1, "location") + Field(2, location));
}

// x times the weights in w.bin.
std::string Product(int64_t depth, int64_t columns) {
  return Model(Input("x", {-1, depth}) + Initializer("w", {depth, columns}, 1, External("w.bin")) +
               Node("MatMul", {"x", "w"}, {"y"}) + Output("y"));
}

Values RunOnOnes(const CompiledGraph& graph, dim_t rows) {
  return ValuesOf(graph.Run({ToArray({{rows, graph.inputs()[0].shape[1]}, 1.0})})[0]);
}

Values RunModel(const Graph& graph) { return ValuesOf(CompiledGraph(graph).Run({})[0]); }

TEST(Onnx, ExternalDataStaysInTheModelsFolder) {
  const Folder folder;
  const auto load = [&](const std::string& location, const std::string& offset = "4") {
    const auto entry = [](const char* key, const std::string& value) {
      return Field(13, Field(1, key) + Field(2, value));
    };
    return LoadOnnx(folder.Write(
        "model/m.onnx",
        Model(Initializer("w", {2}, 1,
                          Field(14, 1) + entry("location", location) + entry("offset", offset)) +
              Output("w"))));
  };
  folder.Write("model/sub/w.bin", FloatBytes({0, 1, 2}));
  const std::string outside = folder.Write("outside.bin", FloatBytes({7, 8, 9}));
  std::filesystem::create_symlink(outside, folder.Path("model/link"));
  EXPECT_EQ(RunModel(load("sub/w.bin")), (Values{1, 2}));
  for (const std::string& location :
       Names{"../outside.bin", "sub/../../outside.bin", outside, "link"}) {
    EXPECT_ERROR(load(location), "m.onnx", "'w'", "leaves the model's folder");
  }
  EXPECT_ERROR(load("none.bin"), "none.bin", "cannot be opened");
  folder.Write("model/pointer", LfsPointer());
  EXPECT_ERROR(load("pointer"), "'pointer'", "Git LFS pointer");
  EXPECT_ERROR(load("sub"), "not a regular file");
  EXPECT_ERROR(load("sub/w.bin", "8"), "past the end");
  EXPECT_ERROR(load("sub/w.bin", "-1"), "offset '-1'");
  EXPECT_ERROR(ParseOnnx(folder.Read("model/m.onnx")), "external data");
}

TEST(Onnx, LoadsASnapshotOfAHuggingFaceCache) {
  const Folder folder;
  const auto link = [&](const std::string& name, const std::string& target) {
    fs::create_directories(fs::path(folder.Path(name)).parent_path());
    fs::remove(folder.Path(name));
    fs::create_symlink(target, folder.Path(name));
  };
  const auto load = [&](const std::string& target) {
    link("hub/repo/snapshots/1/w.bin", target);
    return RunModel(LoadOnnx(folder.Path("hub/repo/snapshots/1/m.onnx")));
  };
  const std::string model = Model(Initializer("w", {1}, 1, External("w.bin")) + Output("w"));
  folder.Write("hub/repo/blobs/model", model);
  link("hub/repo/snapshots/1/m.onnx", "../../blobs/model");
  folder.Write("hub/repo/blobs/data", FloatBytes({1}));
  EXPECT_EQ(load("../../blobs/data"), Values{1});

  // Blobs may themselves be links into a store that repositories share.
  folder.Write("hub/blobs/ab/model", model);
  folder.Write("hub/blobs/cd/data", FloatBytes({2}));
  link("hub/repo/blobs/model", "../../blobs/ab/model");
  link("hub/repo/blobs/shared", "../../blobs/cd/data");
  EXPECT_EQ(load("../../blobs/shared"), Values{2});
  EXPECT_EQ(load("../../blobs/data"), Values{1});

  for (const char* name : {"hub/token", "hub/other/blobs/data", "hub/repo/blobs/sub/data"})
    folder.Write(name, FloatBytes({3}));
  link("hub/repo/blobs/token", "../../token");
  for (const char* target : {"../../../token", "../../blobs/token", "../../../other/blobs/data",
                             "../../blobs/sub/data", "../../../blobs/cd/data"})
    EXPECT_ERROR(load(target), "leaves the model's folder") << target;
  folder.Write("hub/model", model);
  link("hub/repo/snapshots/1/m.onnx", "../../../model");
  for (const char* target : {"../../../token", "../../blobs/data"})
    EXPECT_ERROR(load(target), "leaves the model's folder") << target;
}

TEST(Onnx, ALoadedModelDoesNotDependOnItsFiles) {
  const Folder folder;
  const std::string path = folder.Write("m.onnx", Product(200, 100));
  const std::string weights = folder.Write("w.bin", FloatBytes(Values(20000, 1)));
  const CompiledGraph graph(LoadOnnx(path));
  EXPECT_EQ(folder.CountFiles(), 2);
  // As `cp -p` does.
  const fs::file_time_type time = fs::last_write_time(weights);
  folder.Write("w.bin", FloatBytes(Values(20000, 2)));
  fs::last_write_time(weights, time);
  EXPECT_EQ(RunOnOnes(graph, 9), Values(900, 200));
  EXPECT_EQ(RunOnOnes(CompiledGraph(LoadOnnx(path)), 9), Values(900, 400));
  folder.Write("w.bin", "");
  folder.Write("m.onnx", "");
  for (const dim_t rows : {1, 9, 40}) EXPECT_EQ(RunOnOnes(graph, rows), Values(rows * 100, 200));
}

// Each file has ones or twos, and `load` gives its values.
void ExpectWholeOrRefused(const Folder& folder, const std::string& name,
                          const std::function<std::string(double)>& contents,
                          const std::function<NDArray(const std::string&)>& load) {
  const std::string versions[] = {contents(1), contents(2)};
  const std::string path = folder.Write(name, versions[0]);
  std::atomic<bool> done(false);
  std::thread writer([&] {
    for (int i = 1; i <= 6; ++i) {
      usleep(15000);  // The times of files may move only every 10 ms.
      folder.Write(name, versions[i % 2]);
    }
    done = true;
  });
  for (bool last = false; !last;) {
    last = done;
    try {
      const NDArray array = load(path);
      const ReadAccess access = array.Read();
      const auto* values = access.data<float>();
      EXPECT_TRUE(values[0] > 0 && values[0] == values[array.shape().Size() - 1]) << name;
    } catch (const std::runtime_error& error) {
      EXPECT_FALSE(last) << error.what();
    }
  }
  writer.join();
}

TEST(Files, ThatAreOverwrittenWhileTheyAreReadAreWholeOrRefused) {
  constexpr dim_t kSize = 1 << 19;
  const Folder folder;
  const auto floats = [](double value) { return FloatBytes(Values(kSize, value)); };
  const auto saved = [&](void (*save)(const std::string&, const NDArray&)) {
    return [&, save](double value) {
      save(folder.Path("saved"), ToArray({{kSize}, value}));
      return folder.Read("saved");
    };
  };
  const auto run = [](const std::string& path) { return CompiledGraph(LoadOnnx(path)).Run({})[0]; };
  ExpectWholeOrRefused(folder, "a.npy", saved(SaveNpy), LoadNpy);
  ExpectWholeOrRefused(folder, "a.params", saved([](const std::string& path, const NDArray& array) {
                         SaveParams(path, {{"", array}});
                       }),
                       [](const std::string& path) { return LoadParams(path)[0].second; });
  const auto model = [](const std::string& data) {
    return Model(Initializer("w", {kSize}, 1, data) + Output("w"));
  };
  ExpectWholeOrRefused(
      folder, "a.onnx", [&](double value) { return model(Field(9, floats(value))); }, run);
  const std::string path = folder.Write("m.onnx", model(External("w.bin")));
  ExpectWholeOrRefused(folder, "w.bin", floats, [&](const std::string&) { return run(path); });
}

TEST(Onnx, RefusesVersionsThatAreNewerThanItKnows) {
  const std::string graph = Floats("x", {{1}, -1.0}) + Node("Abs", {"x"}, {"y"}) + Output("y");
  EXPECT_EQ(RunModel(ParseOnnx(Model(graph, 29) + Field(1, 14))), Values{1});
  EXPECT_ERROR(ParseOnnx(Model(graph, 30)), "opset 30", "29");
  EXPECT_ERROR(ParseOnnx(Model(graph + Node("Novel", {}, {"z"}), 99)), "opset 99", "29");
  EXPECT_ERROR(ParseOnnx(Model(graph) + Field(1, 15)), "IR version 15", "14");
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
