// The dnnl-ops command, run as a user runs it.
#include <sys/wait.h>

#include <cstdlib>

#include "dnnl_ops/io.h"
#include "harness/emulator.h"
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

  // Returns what it printed.
  std::string Run(const std::string& arguments, int expected_status = 0) const {
    const std::string line = "cd '" + folder_.Path("") + "' && " + EmulatorCommand() +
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

TEST_F(Command, NamesStayText) {
  EXPECT_HAS(Run("inspect m.onnx -s z=1x2"), "'a\"]; x -> y \\N &lt;\\x0a\\x1b[2J\\xff\xC3\xA9'");
  EXPECT_HAS(Run("inspect m.onnx -s z=1x2 --dot"),
             R"(\na\"]; x -> y \\N &amp;lt;\\x0a\\x1b[2J\\xff)");
  const std::string profile = Run("bench m.onnx -s z=1x2 --seconds 0 --profile --trace trace.json");
  EXPECT_HAS(profile, "1 x broadcast_sub");
  EXPECT_EQ(profile.find('\x1b'), std::string::npos);
  EXPECT_HAS(folder_.Read("trace.json"), R"("name": "a\"]; x -> y \\N &lt;\\x0a\\x1b[2J\\xff)");
}

TEST_F(Command, ErrorsNameTheCause) {
  EXPECT_HAS(Run("run none.onnx", 1), "none.onnx: cannot be opened");
  EXPECT_HAS(Run("run m.onnx -i x.npy", 1), "input 'z' is missing");
  EXPECT_HAS(Run("run m.onnx -i w=x.npy", 1), "none of the model's inputs: 'x' 'z'");
  EXPECT_HAS(Run("run m.onnx -i x=x.npy -i x=z.npy", 1), "'x' is given twice");
  EXPECT_HAS(Run("run m.onnx -i m.onnx", 1), "not a .npy file");
  EXPECT_HAS(Run("bench m.onnx", 1), "shape of input 'z' ?x?");
  EXPECT_HAS(Run("bench m.onnx -s z=1xx2", 1), "'1xx2' is not a shape");
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
