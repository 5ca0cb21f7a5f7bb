#include "operator/rnn/arrays.h"

#include <algorithm>
#include <atomic>
#include <string>

#include "runtime/log.h"

namespace dnnl_ops::rnn {
namespace {

enum Option : unsigned {
  kFlat = 1,
  kSeparate = 2,
  kProjects = 4,
  kPeeps = 8,
  kBiased = 16,
  kHasCell = 32,
  kHasLengths = 64,
  kGivesStates = 128,
  kGivesWorkspace = 256,
  kOptionSets = 512
};

struct RoleInfo {
  const char* name;
  // The array is there if all these options are.
  unsigned needs;
  // As in Ports::names.
  const char* mark = "";
};

constexpr RoleInfo kRoles[kRoleCount] = {{"input_weight", kSeparate, ":w"},
                                         {"state_weight", kSeparate, ":w"},
                                         {"projection_weight", kSeparate | kProjects, ":w"},
                                         {"peephole_weight", kSeparate | kPeeps, ":w"},
                                         {"input_bias", kSeparate | kBiased, ":p"},
                                         {"state_bias", kSeparate | kBiased, ":p"},
                                         {"data", 0},
                                         {"parameters", kFlat, ":w"},
                                         {"state", 0},
                                         {"state_cell", kHasCell},
                                         {"sequence_length", kHasLengths},
                                         {"output", 0},
                                         {"state_output", kGivesStates},
                                         {"statecell_output", kGivesStates | kHasCell},
                                         {"workspace", kGivesWorkspace, ":h"},
                                         {"out_grad", 0},
                                         {"state_output_grad", kGivesStates},
                                         {"statecell_output_grad", kGivesStates | kHasCell}};

unsigned OptionsOf(const RNNParam& param) {
  const auto option = [](bool on, unsigned bit) { return on ? bit : 0U; };
  return (param.separate_parameters ? kSeparate : kFlat) |
         option(param.projection_size.has_value(), kProjects) |
         option(param.use_peepholes, kPeeps) | option(!param.no_bias, kBiased) |
         option(param.mode == rnn_enum::kLstm, kHasCell) |
         option(param.use_sequence_length, kHasLengths) |
         option(param.state_outputs, kGivesStates) |
         option(param.output_workspace, kGivesWorkspace);
}

}  // namespace

Side::Side(const RNNParam& param, Kind kind) : kind_(kind), options_(OptionsOf(param)) {
  std::fill_n(indices_, kRoleCount, kAbsent);
  const auto add = [&](std::initializer_list<int> roles) {
    for (const int role : roles) {
      if ((kRoles[role].needs & ~options_) != 0) continue;
      indices_[role] = count_;
      roles_[count_++] = role;
    }
  };
  if (kind == kOutputs) {
    add({kOutput, kStateOutput, kCellOutput, kWorkspace});
    return;
  }
  add({kData, kParameters});
  for (int part = 0; part < kPartCount; ++part) add({part});
  if (kind == kBackwardInputs) {
    add({kState, kOutput, kOutGrad, kStateOutput, kStateOutputGrad, kStateCell, kCellOutput,
         kCellOutputGrad, kSequenceLength, kWorkspace});
  } else {
    add({kState, kStateCell, kSequenceLength});
  }
}

Ports Side::ports() const {
  static std::atomic<const char*> known[kKindCount][kOptionSets] = {};
  std::atomic<const char*>& names = known[kind_][options_];
  if (names == nullptr) {
    std::string text;
    for (int i = 0; i < count_; ++i) {
      text += i > 0 ? " " : "";
      text += kRoles[roles_[i]].name;
      text += kind_ == kBackwardOutputs ? "_grad" : "";
      text += kRoles[roles_[i]].mark;
    }
    names = InternName(text);
  }
  return {names, count_};
}

}  // namespace dnnl_ops::rnn
