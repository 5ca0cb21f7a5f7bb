#include "report.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <tuple>

#include "machine.h"

namespace dnnl_ops::bench {
namespace {

template <typename... Values>
std::string Format(const char* format, Values... values) {
  char text[64];
  std::snprintf(text, sizeof(text), format, values...);
  return text;
}

std::string Duration(double seconds) {
  if (seconds == 0) return "-";
  if (seconds < 1e-6) return Format("%.0f ns", seconds * 1e9);
  if (seconds < 1e-3) return Format(seconds < 1e-5 ? "%.2f us" : "%.1f us", seconds * 1e6);
  return Format(seconds < 1e-2 ? "%.3f ms" : "%.2f ms", seconds * 1e3);
}

std::string Quote(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '"' || letter == '\\') {
      quoted += Format("\\u%04x", letter);
    } else {
      quoted += letter;
    }
  }
  return quoted + "\"";
}

class JsonObject {
 public:
  JsonObject& Raw(const char* key, const std::string& json) {
    fields_ += (fields_.empty() ? "" : ", ") + Quote(key) + ": " + json;
    return *this;
  }
  JsonObject& Add(const char* key, const std::string& text) { return Raw(key, Quote(text)); }
  JsonObject& Add(const char* key, double number) { return Raw(key, Format("%.6g", number)); }
  std::string Text() const { return "{" + fields_ + "}"; }

 private:
  std::string fields_;
};

std::string JsonList(const std::vector<std::string>& items) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "\n  " : ",\n  ") + item;
  return "[" + list + "]";
}

JsonObject JsonOf(const Case& layer, Pass pass, int threads) {
  return JsonObject()
      .Add("family", layer.family)
      .Add("name", layer.name)
      .Add("case", layer.text)
      .Add("pass", PassName(pass))
      .Add("threads", threads);
}

void PrintGroup(const char* family, const std::vector<const Measurement*>& group) {
  double log_sum = 0;
  const Measurement* worst = group[0];
  for (const Measurement* measurement : group) {
    log_sum += std::log(measurement->ratio);
    if (measurement->ratio < worst->ratio) worst = measurement;
  }
  std::printf("%-12s %-11s %7d %5zu %7.2f %7.2f  %s\n", family, PassName(worst->pass),
              worst->threads, group.size(), std::exp(log_sum / static_cast<double>(group.size())),
              worst->ratio, worst->layer.name.c_str());
}

}  // namespace

Report::Report(std::string mode, bool show_cases)
    : mode_(std::move(mode)), peer_(PeerName()), show_cases_(show_cases) {
  std::printf("%s, %s, JIT %s, %s math; %s\n", CpuName().c_str(), IsaName(GetIsa()),
              IsJitEnabled() ? "on" : "off", GetMathMode() == MathMode::kFast ? "fast" : "strict",
              peer_.empty() ? "built without oneDNN (see docs/benchmarks.md)"
                            : ("ratio = time of " + peer_ + " / ours").c_str());
}

void Report::BeginThreads(int threads, double fma_peak) {
  std::printf("\n%d thread%s, FMA peak %.1f GFLOP/s\n", threads, threads == 1 ? "" : "s",
              fma_peak / 1e9);
  std::printf("%-26s %-11s %10s %10s %6s %6s %10s  %s\n", "case", "pass", "ours", "peer", "ratio",
              "spread", "of peak", "kernels");
  json_peaks_.push_back(JsonObject().Add("threads", threads).Add("gflops", fma_peak / 1e9).Text());
}

void Report::Add(const Measurement& measurement) {
  const Case& layer = measurement.layer;
  if (show_cases_ && shown_case_ != layer.text) std::printf("%s\n", layer.text.c_str());
  shown_case_ = layer.text;
  const bool has_peer = measurement.ratio > 0;
  const bool has_peak = !measurement.peak.empty();
  std::printf(
      "%-26s %-11s %10s %10s %6s %6s %10s  %s%s\n", (show_cases_ ? "" : layer.Id()).c_str(),
      PassName(measurement.pass), Duration(measurement.our_seconds).c_str(),
      Duration(measurement.peer_seconds).c_str(),
      (has_peer ? Format("%.2f", measurement.ratio) : "-").c_str(),
      (has_peer ? Format("%.0f%%", 100 * measurement.spread) : "-").c_str(),
      (has_peak ? Format("%.0f%% %-4s", 100 * measurement.peak_share, measurement.peak.c_str())
                : "-")
          .c_str(),
      measurement.our_kernels.c_str(),
      !measurement.own_peer.empty()   ? (" (against our own " + measurement.own_peer + ")").c_str()
      : measurement.peer_is_reference ? " (oneDNN ran reference code)"
                                      : "");

  JsonObject json = JsonOf(layer, measurement.pass, measurement.threads);
  json.Add("seconds", measurement.our_seconds).Add("kernels", measurement.our_kernels);
  if (has_peak) json.Add("peak", measurement.peak).Add("peak_share", measurement.peak_share);
  if (has_peer) {
    json.Add("peer_seconds", measurement.peer_seconds)
        .Add("peer_kernels", measurement.peer_kernels)
        .Raw("peer_is_reference", measurement.peer_is_reference ? "true" : "false")
        .Add("own_peer", measurement.own_peer)
        .Add("ratio", measurement.ratio)
        .Add("spread", measurement.spread)
        .Add("difference", measurement.difference);
    measurements_.push_back(measurement);
  }
  json_results_.push_back(json.Text());
}

void Report::Add(const Scaling& scaling) {
  constexpr double kMebibyte = 1 << 20;
  const auto batch = static_cast<int>(scaling.layer.shapes[0][0]);
  if (json_results_.empty()) {
    std::printf("\n%-26s %-11s %7s %9s %23s %6s %19s\n", "case", "pass", "threads", "batch", "time",
                "growth", "extra memory (MiB)");
  }
  std::printf("%-26s %-11s %7d %9s %10s ->%10s %6.2f %8.1f ->%8.1f\n", scaling.layer.Id().c_str(),
              PassName(scaling.pass), scaling.threads,
              Format("%d -> %d", batch, batch * static_cast<int>(kScalingFactor)).c_str(),
              Duration(scaling.seconds[0]).c_str(), Duration(scaling.seconds[1]).c_str(),
              scaling.seconds[1] / scaling.seconds[0], scaling.extra_bytes[0] / kMebibyte,
              scaling.extra_bytes[1] / kMebibyte);
  json_results_.push_back(JsonOf(scaling.layer, scaling.pass, scaling.threads)
                              .Add("batch", batch)
                              .Add("seconds", scaling.seconds[0])
                              .Add("tenfold_seconds", scaling.seconds[1])
                              .Add("extra_bytes", scaling.extra_bytes[0])
                              .Add("tenfold_extra_bytes", scaling.extra_bytes[1])
                              .Text());
}

void Report::AddFailure(const Case& layer, Pass pass, const std::string& reason) {
  std::printf("%-26s %-11s FAILED: %s\n", layer.Id().c_str(), PassName(pass), reason.c_str());
  failures_.push_back(layer.text + " # " + PassName(pass) + ", threads " +
                      std::to_string(GetNumThreads()) + ": " + reason);
}

void Report::PrintSummary() const {
  if (!measurements_.empty()) {
    std::printf("\n%-12s %-11s %7s %5s %7s %7s\n", "family", "pass", "threads", "cases", "geomean",
                "worst");
    const auto key = [](const Measurement* measurement) {
      return std::tie(measurement->threads, measurement->layer.family, measurement->pass);
    };
    std::vector<std::vector<const Measurement*>> groups;
    for (const Measurement& measurement : measurements_) {
      const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& members) {
        return key(members[0]) == key(&measurement);
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(&measurement);
    }
    for (const auto& group : groups) PrintGroup(group[0]->layer.family.c_str(), group);

    const Measurement& worst =
        *std::min_element(measurements_.begin(), measurements_.end(),
                          [](const auto& a, const auto& b) { return a.ratio < b.ratio; });
    std::printf("\nWorst ratio: %.2f (%s, threads %d) for\n%s\n", worst.ratio, PassName(worst.pass),
                worst.threads, worst.layer.text.c_str());
  }
  if (!failures_.empty()) std::printf("\n%zu FAILED:\n", failures_.size());
  for (const std::string& failure : failures_) std::printf("%s\n", failure.c_str());
}

std::string Report::Json() const {
  std::vector<std::string> failures(failures_.size());
  std::transform(failures_.begin(), failures_.end(), failures.begin(), Quote);
  return JsonObject()
             .Add("mode", mode_)
             .Add("cpu", CpuName())
             .Add("isa", IsaName(GetIsa()))
             .Add("peer", peer_)
             .Raw("fma_peaks", JsonList(json_peaks_))
             .Raw("results", JsonList(json_results_))
             .Raw("failures", JsonList(failures))
             .Text() +
         "\n";
}

}  // namespace dnnl_ops::bench
