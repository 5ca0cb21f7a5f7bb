#include "measure.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

#include "machine.h"
#include "timing.h"

namespace dnnl_ops::bench {
namespace {

// Both sides round in float32, over sums of up to a million terms, and then to the result's type.
// This catches a wrong computation; the tests hold the library to its stated accuracy.
double MaxDifference(int dtype) {
  if (TypeSize(dtype) >= 4) return 2e-4;
  return dtype == kFloat16 ? 3e-3 : 2e-2;
}

bool IsComplete(const Contender& contender) {
  return !contender.empty() && std::none_of(contender.begin(), contender.end(),
                                            [](const Stage& stage) { return stage.empty(); });
}

// The fastest candidate of each stage, joined into one.
Candidate Choose(const Contender& contender) {
  std::vector<Candidate> chosen;
  for (const Stage& stage : contender) {
    std::vector<Work> works;
    for (const Candidate& candidate : stage) works.push_back(candidate.run);
    chosen.push_back(stage[Fastest(works)]);
  }
  if (chosen.size() == 1) return chosen[0];
  Candidate joined;
  for (const Candidate& candidate : chosen) joined.is_reference |= candidate.is_reference;
  joined.run = [chosen] {
    for (const Candidate& candidate : chosen) candidate.run();
  };
  joined.results = [chosen] {
    std::vector<NDArray> results;
    for (const Candidate& candidate : chosen) {
      for (const NDArray& result : candidate.results()) results.push_back(result);
    }
    return results;
  };
  joined.kernels = [chosen] {
    std::string names;
    for (const Candidate& candidate : chosen) {
      names += (names.empty() ? "" : " | ") + candidate.kernels();
    }
    return names;
  };
  return joined;
}

double Difference(const NDArray& ours, const NDArray& theirs) {
  const size_t count = ours.shape().Size();
  if (count != theirs.shape().Size()) throw std::logic_error("the results differ in size");
  const ReadAccess our_access = ours.AsType(kFloat32).Reorder2Default().Read();
  const ReadAccess their_access = theirs.Read();
  const float* actual = our_access.data<float>();
  const float* expected = their_access.data<float>();
  float largest = 1e-30f;
  float worst = 0;
  for (size_t index = 0; index < count; ++index) {
    const float difference = std::abs(actual[index] - expected[index]);
    if (std::isnan(difference)) return HUGE_VAL;
    worst = std::max(worst, difference);
    largest = std::max(largest, std::abs(expected[index]));
  }
  return worst / largest;
}

// Runs the peer. Ours must have run.
void Compare(const Candidate& ours, const Candidate& peer, Measurement& measurement) {
  measurement.peer_kernels = peer.kernels();
  measurement.peer_is_reference = peer.is_reference;
  const std::vector<NDArray> our_results = ours.results();
  const std::vector<NDArray> peer_results = peer.results();
  if (our_results.size() != peer_results.size()) {
    throw std::logic_error("the results differ in number");
  }
  for (size_t index = 0; index < our_results.size(); ++index) {
    const double difference = Difference(our_results[index], peer_results[index]);
    if (!(difference <= MaxDifference(our_results[index].dtype()))) {
      std::ostringstream message;
      message << "result " << index << " " << our_results[index].shape() << " differs by "
              << difference << " of its largest value; ours ran " << measurement.our_kernels
              << ", oneDNN " << measurement.peer_kernels;
      throw std::runtime_error(message.str());
    }
    measurement.difference = std::max(measurement.difference, difference);
  }
}

std::optional<Case> RivalOf(Case layer) {
  if (const auto rival = TraitsOf(layer).rival) return rival(layer);
  if (layer.pixels_per_outlier > 0) {
    layer.math = MathMode::kStrict;
    return layer;
  }
  if (!layer.versus_float32) return std::nullopt;
  layer.types = {kFloat32};
  return layer;
}

Measurement Begin(const Case& layer, Pass pass) {
  Measurement measurement;
  measurement.layer = layer;
  measurement.pass = pass;
  measurement.threads = GetNumThreads();
  return measurement;
}

// `times` has our rounds, then perhaps the peer's.
void Summarise(const std::vector<std::vector<double>>& times, Measurement& measurement) {
  measurement.our_seconds = Quantile(times[0], 0.5);
  if (times.size() < 2 || times[1].empty()) return;
  std::vector<double> ratios(times[0].size());
  std::transform(times[1].begin(), times[1].end(), times[0].begin(), ratios.begin(),
                 std::divides<>());
  measurement.peer_seconds = Quantile(times[1], 0.5);
  measurement.ratio = Quantile(ratios, 0.5);
  measurement.spread = (Quantile(ratios, 0.75) - Quantile(ratios, 0.25)) / measurement.ratio;
}

Case FillPattern(std::string pattern, int size) {
  for (size_t at = pattern.find("{}"); at != std::string::npos; at = pattern.find("{}")) {
    pattern.replace(at, 2, std::to_string(size));
  }
  return ParseCase(pattern);
}

}  // namespace

Measurement MeasureSpeed(const Problem& problem, double seconds, double fma_peak) {
  Measurement measurement = Begin(problem.layer, problem.pass);
  const Candidate ours = Choose(Ours(problem));
  // The first call packs the weights, and the second shows what every later one runs.
  if (problem.pass == Pass::kForward) ours.run();
  measurement.our_kernels = ours.kernels();
  std::vector<Work> works = {ours.run};
  if (const std::optional<Case> rival = RivalOf(problem.layer)) {
    const Candidate peer = Choose(Ours({*rival, problem.pass}));
    measurement.peer_kernels = peer.kernels();
    measurement.own_peer = rival->math ? "strict math" : "float32";
    works.push_back(peer.run);
  } else if (const Contender contender = Peer(problem); IsComplete(contender)) {
    const Candidate peer = Choose(contender);
    Compare(ours, peer, measurement);
    works.push_back(peer.run);
  }
  Summarise(TimeInRounds(works, seconds), measurement);

  // With this much arithmetic for each byte, memory is not the limit on any CPU.
  constexpr double kComputeBoundFlopsPerByte = 30;
  const double flops = Flops(problem.layer, problem.pass);
  const double fma_seconds = flops / fma_peak;
  const double copy_seconds =
      flops > kComputeBoundFlopsPerByte * static_cast<double>(problem.Bytes())
          ? 0
          : MeasureCopySeconds(problem.Bytes());
  measurement.peak = fma_seconds > copy_seconds ? "fma" : "copy";
  measurement.peak_share = std::max(fma_seconds, copy_seconds) / measurement.our_seconds;
  return measurement;
}

// They are small, so that the preparation stands out from the variation of the call itself.
std::vector<Case> PreparationCases() {
  constexpr const char* kPatterns[] = {
      "batch conv3x3 Convolution {}x16x8x8 kernel=(3,3) pad=(1,1) num_filter=16",
      "batch conv1x1 Convolution {}x32x7x7 kernel=(1,1) num_filter=32",
      "batch depthwise Convolution {}x32x7x7 kernel=(3,3) pad=(1,1) num_filter=32 num_group=32",
      "batch deconv Deconvolution {}x16x4x4 kernel=(4,4) stride=(2,2) pad=(1,1) num_filter=16",
      "batch fc FullyConnected {}x128 num_hidden=128",
      "length conv1d Convolution 1x32x{} kernel=(3,) pad=(1,) num_filter=32",
      "length scores batch_dot 4x{}x32,4x{}x32 transpose_b=True",
      "length softmax softmax 4x{}x{}",
      "length layer-norm LayerNorm {}x128",
      "length gelu LeakyReLU {}x128 act_type=gelu",
      "length heads transpose 1x{}x4x32 axes=(0,2,1,3)"};
  std::vector<Case> cases;
  for (const char* pattern : kPatterns) cases.emplace_back(FillPattern(pattern, 1)).text = pattern;
  return cases;
}

Measurement MeasurePreparation(const Case& pattern) {
  constexpr int kFirstSize = 8;
  constexpr int kNewSizes = 31;
  // A difference of two times can come out below the clock's resolution, or negative.
  constexpr double kResolutionSeconds = 1e-7;
  ClearCache();
  const Problem first(FillPattern(pattern.text, kFirstSize), Pass::kForward);
  Measurement measurement = Begin(pattern, Pass::kForward);
  std::vector<std::vector<double>> times(2);
  for (int size = kFirstSize; size <= kFirstSize + kNewSizes; ++size) {
    Problem problem(FillPattern(pattern.text, size), Pass::kForward);
    // The weights stay, as a model's do.
    for (size_t index = problem.layer.shapes.size(); index < problem.inputs.size(); ++index) {
      problem.inputs[index] = first.inputs[index];
    }
    const Candidate ours = Ours(problem)[0][0];
    const double first_call = Seconds(ours.run);
    const double warm_call =
        Quantile({Seconds(ours.run), Seconds(ours.run), Seconds(ours.run)}, 0.5);
    measurement.our_kernels = ours.kernels();
    const Contender contender = Peer(problem);
    if (size == kFirstSize) continue;
    times[0].push_back(std::max(first_call - warm_call, kResolutionSeconds));
    if (!IsComplete(contender)) continue;
    const Candidate peer = Choose(contender);
    Compare(ours, peer, measurement);
    times[1].push_back(peer.creation_seconds);
  }
  Summarise(times, measurement);
  return measurement;
}

}  // namespace dnnl_ops::bench
