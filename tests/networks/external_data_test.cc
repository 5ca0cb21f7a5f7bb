// ONNX models whose weights lie in other files.
#include "dnnl_ops/io.h"
#include "harness/throws.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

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
  EXPECT_ERROR(load("sub"), "not a regular file");
  EXPECT_ERROR(load("sub/w.bin", "8"), "past the end");
  EXPECT_ERROR(load("sub/w.bin", "-1"), "offset '-1'");
  EXPECT_ERROR(ParseOnnx(folder.Read("model/m.onnx")), "external data");
}

TEST(Onnx, NoticesAWriteToLargeExternalData) {
  const Folder folder;
  const std::string external = Field(14, 1) + Field(13, Field(1, "location") + Field(2, "w.bin"));
  const std::string path = folder.Write(
      "m.onnx", Model(Input("x", {-1, 200}) + Initializer("w", {200, 100}, 1, external) +
                      Node("MatMul", {"x", "w"}, {"y"}) + Output("y")));
  const auto weights = [&](const char* name, double value) {
    return folder.Write(name, FloatBytes(Values(20000, value)));
  };
  const auto run = [](const CompiledGraph& graph, dim_t rows) {
    return ValuesOf(graph.Run({ToArray({{rows, 200}, 1.0})})[0]).back();
  };
  weights("w.bin", 1);
  const CompiledGraph ones(LoadOnnx(path));
  EXPECT_EQ(run(ones, 9), 200);
  std::filesystem::rename(weights("new.bin", 2), folder.Path("w.bin"));
  const CompiledGraph twos(LoadOnnx(path));
  for (const dim_t rows : {9, 1}) {
    EXPECT_EQ(run(ones, rows), 200);
    EXPECT_EQ(run(twos, rows), 400);
  }
  folder.Write("w.bin", "");
  EXPECT_ERROR(run(twos, 1), "w.bin", "has been changed");
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
