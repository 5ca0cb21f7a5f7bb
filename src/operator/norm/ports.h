// The arrays of the norms, by the part that each plays. Attributes may leave some of them out.
#pragma once

#include <initializer_list>
#include <string_view>

#include "operator/op.h"

namespace dnnl_ops::norm {

// An output has the role of the input that it resembles: y and dx are kData, dgamma is kGamma.
enum Role { kOutGrad, kData, kGamma, kBeta, kMovingMean, kMovingVar, kMean, kSpread, kRoleCount };

constexpr int kAbsent = -1;

// The arrays on one side of an operator, for one choice of what is left out.
struct Side {
  char names[72] = {};
  int count = 0;
  int positions[kRoleCount] = {kAbsent, kAbsent, kAbsent, kAbsent,
                               kAbsent, kAbsent, kAbsent, kAbsent};
};

struct Sides {
  Side inputs;
  Side outputs;
  // Whether a backward operator ends with beta, which it does not read and may do without.
  bool optional_beta = false;

  Signature signature() const {
    return {{inputs.names, inputs.count, inputs.count - (optional_beta ? 1 : 0)},
            {outputs.names, outputs.count}};
  }
};

class PortTable {
 public:
  struct Port {
    Role role;
    std::string_view name;
  };
  using List = std::initializer_list<Port>;

  constexpr PortTable(List inputs, List outputs) {
    for (int choice = 0; choice < kChoices; ++choice) {
      Sides& sides = choices_[choice];
      sides = {SideOf(inputs, choice), SideOf(outputs, choice)};
      sides.optional_beta = inputs.begin()->role == kOutGrad &&
                            sides.inputs.positions[kBeta] == sides.inputs.count - 1 &&
                            (inputs.end() - 1)->role == kBeta;
    }
  }

  const Sides& Without(bool gamma, bool beta, bool moving_stats = false) const {
    return choices_[(gamma ? kNoGamma : 0) | (beta ? kNoBeta : 0) | (moving_stats ? kNoMoving : 0)];
  }

 private:
  enum { kNoGamma = 1, kNoBeta = 2, kNoMoving = 4, kChoices = 8 };

  static constexpr bool Omits(int choice, Role role) {
    if (role == kMovingMean || role == kMovingVar) return (choice & kNoMoving) != 0;
    return (choice & (role == kGamma ? kNoGamma : role == kBeta ? kNoBeta : 0)) != 0;
  }

  static constexpr Side SideOf(List ports, int choice) {
    Side side;
    int length = 0;
    for (const Port& port : ports) {
      if (Omits(choice, port.role)) continue;
      if (side.count > 0) side.names[length++] = ' ';
      for (const char letter : port.name) side.names[length++] = letter;
      side.positions[port.role] = side.count++;
    }
    return side;
  }

  Sides choices_[kChoices] = {};
};

constexpr PortTable::Port kOutGradPort = {kOutGrad, "out_grad"}, kDataPort = {kData, "data"},
                          kGammaPort = {kGamma, "gamma:p"}, kBetaPort = {kBeta, "beta:p"},
                          kMeanPort = {kMean, "mean:h"}, kStdPort = {kSpread, "std:h"},
                          kVarPort = {kSpread, "var:h"}, kOutputPort = {kData, "output"},
                          kDataGradPort = {kData, "data_grad"},
                          kGammaGradPort = {kGamma, "gamma_grad:p"},
                          kBetaGradPort = {kBeta, "beta_grad:p"};

// Those of LayerNorm and GroupNorm.
inline constexpr PortTable kUsualPorts({kDataPort, kGammaPort, kBetaPort},
                                       {kOutputPort, kMeanPort, kStdPort});
inline constexpr PortTable kUsualBackwardPorts({kOutGradPort, kDataPort, kGammaPort, kMeanPort,
                                                kStdPort, kBetaPort},
                                               {kDataGradPort, kGammaGradPort, kBetaGradPort});

}  // namespace dnnl_ops::norm
