// The dnnl-ops command, run as a user runs it.
#include <sys/wait.h>

#include <cstdlib>

#include "dnnl_ops/io.h"
#include "harness/emulator.h"
#include "harness/process.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

class Command : public testing::Test {
 protected:
  Command() {
    const std::string hostile = Field(3, "a\"]; x -> y \\N &lt;\n\x1b[2J\xff\xC3\xA9");
    folder_.Write("m.onnx", Model(Input("x", {-1, 2}) + Input("z", {-1, -1}) +
                                  Node("Sub", {"x", "z"}, {"y"}, hostile) + Output("y")));
    SaveNpy(folder_.Path("x.npy"), ToArray({{1, 2}, {5, 7}}));
    SaveNpy(folder_.Path("z.npy"), ToArray({{1, 2}, {1, 2}}));
  }

  // Returns what it printed. `limit` is for the shell's ulimit.
  std::string Run(const std::string& arguments, int expected_status = 0,
                  const std::string& limit = "") const {
    const std::string line = "cd '" + folder_.Path("") + "' && " +
                             (limit.empty() ? "" : "ulimit " + limit + " && ") + EmulatorCommand() +
                             " '" DNNL_OPS_COMMAND "' " + arguments + " >printed 2>&1";
    const int status = std::system(line.c_str());  // NOLINT(cert-env33-c,concurrency-mt-unsafe)
    EXPECT_EQ(WEXITSTATUS(status), expected_status) << arguments << "\n" << folder_.Read("printed");
    return folder_.Read("printed");
  }

  Folder folder_;
};

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST_F(Command, RunsAModel) {
  EXPECT_HAS(Run("run m.onnx -i z=z.npy -i x.npy -o out"), "y: float32 1x2 = 4 5\n");
  EXPECT_EQ(ValuesOf(LoadNpy(folder_.Path("out/output-0.npy"))), (Values{4, 5}));
  EXPECT_HAS(Run("info"), IsaName(GetIsa()));
}

TEST_F(Command, InventedInputsShareTheirNamedSizes) {
  folder_.Write("free.onnx", Model(Input("x", {2, -1}) + Input("z", {1, -1}) +
                                   Node("Sub", {"x", "z"}, {"y"}) + Output("y")));
  EXPECT_HAS(Run("inspect free.onnx", 1), "input 'x' 2x?; give it with --size 'any=N'");
  EXPECT_HAS(Run("inspect free.onnx --size any=7"), "(2,7)");
  EXPECT_HAS(Run("inspect free.onnx -s z=1x9"), "(2,9)");
}

TEST_F(Command, NamesStayText) {
  EXPECT_HAS(Run("inspect m.onnx -s z=1x2"), "'a\"]; x -> y \\N &lt;\\x0a\\x1b[2J\\xff\xC3\xA9'");
  EXPECT_HAS(Run("inspect m.onnx -s z=1x2 --dot"),
             R"(\na\"]; x -> y \\N &amp;lt;\\x0a\\x1b[2J\\xff)");
  const std::string profile = Run("bench m.onnx -s z=1x2 --seconds 0 --profile --trace trace.json");
  EXPECT_HAS(profile, "1 x broadcast_sub");
  EXPECT_HAS(profile, "\ncompiling ");
  EXPECT_EQ(profile.find('\x1b'), std::string::npos);
  EXPECT_HAS(folder_.Read("trace.json"), R"("name": "a\"]; x -> y \\N &lt;\\x0a\\x1b[2J\\xff)");
}

TEST_F(Command, MeasuresEachCountOfThreads) {
  const std::string table = Run("bench m.onnx -s z=1x2 --seconds 0 -t 4,2-3");
  for (const char* row : {"speed-up", "\n      1 ", "\n      2 ", "\n      3 ", "\n      4 "})
    EXPECT_HAS(table, row);
  EXPECT_HAS(Run("bench m.onnx -s z=1x2 --seconds 0 -t 1,2 --json"), "},\n{\"threads\": 2, ");
  EXPECT_HAS(Run("bench m.onnx -s z=1x2 --seconds 0 -t 3"), "5 runs, 3 threads");
  for (const std::string counts : {"0", "1025", "4-2", "2,", "2-", "1x", "99999999999"})
    EXPECT_HAS(Run("bench m.onnx -t " + counts, 1), "or 2-64, not '" + counts + "'");
  EXPECT_HAS(Run("bench m.onnx -t 1,2 --trace t.json", 1), "--trace takes one number");
}

TEST_F(Command, APredictionGivesEachStepItsOwnRegions) {
  folder_.Write("two.onnx",
                Model(Input("x", {2}) + Input("z", {256, 1024}) + Node("Neg", {"x"}, {"small"}) +
                      Node("Sigmoid", {"z"}, {"large"}) + Output("small") + Output("large")));
  const std::string command = "bench two.onnx --predict --profile --seconds 0 -t 7";
  const std::string json = Run(command + " --json");
  const auto line_with = [&](const std::string& part) {
    const size_t start = json.find(part, json.find(R"("workers": 7)"));
    return json.substr(start, json.find('\n', start) - start);
  };
  EXPECT_HAS(json, R"("prediction": [)");
  EXPECT_HAS(line_with("workers"), R"("regions": 1, "tasks": 7,)");
  EXPECT_HAS(line_with(R"("shape": "2")"), R"("regions": 0, "tasks": 0,)");
  EXPECT_HAS(line_with(R"("shape": "256x1024")"), R"("regions": 1, "tasks": 7,)");
  const std::string table = Run(command);
  EXPECT_HAS(table, "A prediction, not a measurement");
  EXPECT_HAS(table, "        1      7 ");
}

TEST_F(Command, AFilesNameMayHaveAnEqualsSign) {
  SaveNpy(folder_.Path("seed=1.npy"), ToArray({{1, 2}, {10, 20}}));
  EXPECT_HAS(Run("run m.onnx -i seed=1.npy -i z.npy"), "= 9 18\n");
  EXPECT_HAS(Run("run m.onnx -i z=seed=1.npy -i x.npy"), "= -5 -13\n");
  std::filesystem::copy(folder_.Path("seed=1.npy"), folder_.Path("z=1.npy"));
  EXPECT_HAS(Run("run m.onnx -i z=1.npy -i z.npy"), "= 9 18\n");
  std::filesystem::copy(folder_.Path("seed=1.npy"), folder_.Path("z=z.npy"));
  EXPECT_HAS(Run("run m.onnx -i z=z.npy -i x.npy"), "= 4 5\n");
}

TEST_F(Command, ATraceLosesNothing) {
  const std::string name = Field(3, std::string(8000, 'n'));
  folder_.Write("long.onnx",
                Model(Input("x", {2}) + Node("Neg", {"x"}, {"y"}, name) + Output("y")));
  folder_.Write("printed", "");
  folder_.Write("trace.json", "old");
  const auto files = folder_.CountFiles();
  // There is room for the message and for the 1 KiB file of LLVM's OpenMP, but not for the trace.
  EXPECT_HAS(Run("bench long.onnx --seconds 0 --trace trace.json", 1, "-f 4"),
             "trace.json: cannot be written: File too large");
  EXPECT_EQ(folder_.Read("trace.json"), "old");
  EXPECT_EQ(folder_.CountFiles(), files);
  const std::string both = Run("bench long.onnx --seconds 0 --trace /dev/stdout");
  EXPECT_HAS(both, "ms a run");
  EXPECT_HAS(both, std::string(8000, 'n'));
}

TEST_F(Command, SaysHowMuchMemoryItLacksAndForWhat) {
  if (kSanitized || UnderEmulator()) GTEST_SKIP() << "it needs more address space here";
  const auto run = [&](const std::string& arguments) {
    return Run("inspect -t 1 " + arguments, 1, "-v 400000");
  };
  EXPECT_HAS(run("m.onnx -s z=67108864x2"),
             "input 'z': out of memory: cannot get 512 MiB for an array of shape (67108864,2)");
  const std::string product =
      Input("x", {16384, 1}) + Input("z", {1, 8192}) + Node("Add", {"x", "z"}, {"y"});
  folder_.Write("output.onnx", Model(product + Output("y")));
  EXPECT_HAS(run("output.onnx"), "512 MiB for a graph's output of shape (16384,8192)");
  folder_.Write("inner.onnx", Model(product + Node("ReduceMax", {"y"}, {"m"}) + Output("m")));
  EXPECT_HAS(run("inner.onnx"), "MiB for the arrays between a graph's steps");
  std::filesystem::resize_file(folder_.Write("large.onnx", ""), 512 << 20);
  EXPECT_HAS(run("large.onnx"), "large.onnx: out of memory: cannot get 512 MiB for the file's");
}

TEST_F(Command, ErrorsNameTheCause) {
  EXPECT_HAS(Run("run none.onnx", 1), "none.onnx: cannot be opened");
  EXPECT_HAS(Run("run m.onnx -i x.npy", 1), "input 'z' is missing");
  EXPECT_HAS(Run("run m.onnx -i w=x.npy", 1), "none of the model's inputs: 'x' 'z'");
  EXPECT_HAS(Run("run m.onnx -i x=x.npy -i x=z.npy", 1), "'x' is given twice");
  EXPECT_HAS(Run("run m.onnx -i m.onnx", 1), "not a .npy file");
  EXPECT_HAS(Run("bench m.onnx --size all=2", 1), "none of the sizes that the model names: 'any'");
  for (const std::string size : {"any", "any=", "any=-1", "any=2x"})
    EXPECT_HAS(Run("bench m.onnx --size " + size, 1), "'" + size + "' is not a size");
  EXPECT_HAS(Run("bench m.onnx -s z=1xx2", 1), "'1xx2' is not a shape");
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
