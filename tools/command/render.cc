#include "render.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <new>
#include <sstream>
#include <typeinfo>

namespace dnnl_ops::command {
namespace {

using Step = RunReport::Step;
using Operand = RunReport::Operand;

template <typename... Values>
std::string Format(const char* format, Values... values) {
  char text[96];
  std::snprintf(text, sizeof(text), format, values...);
  return text;
}

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto byte = [&](size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  if (byte(0) < 0x80) return byte(0) >= ' ' && byte(0) != 0x7f ? 1 : 0;
  const size_t length = byte(0) >= 0xf8   ? 0
                        : byte(0) >= 0xf0 ? 4
                        : byte(0) >= 0xe0 ? 3
                        : byte(0) >= 0xc0 ? 2
                                          : 0;
  int code = byte(0) & (0x7f >> length);
  for (size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(at) & 0x3f);
  }
  // Below these are longer spellings of shorter characters, and the C1 controls.
  constexpr int kLeast[] = {0, 0, 0xa0, 0x800, 0x10000};
  return code >= kLeast[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                        : 0;
}

// For JSON and for Graphviz, which also reads character entities.
std::string Escaped(const std::string& text, bool entities = false) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += entities && letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return escaped;
}

std::string OperatorText(const Step& step) {
  std::string text = step.is_reorder ? "reorder" : step.op;
  if (step.attributes.count("with_sum") > 0) text += " +sum";
  if (const auto found = step.attributes.find("activation"); found != step.attributes.end())
    text += " +" + found->second;
  return text;
}

std::string KernelsText(const Step& step) {
  std::string text;
  for (const std::string& kernel : step.kernels) text += (text.empty() ? "" : " ") + kernel;
  return text;
}

std::string ArrayText(const Operand& operand) {
  std::ostringstream text;
  text << TypeName(operand.dtype) << " " << operand.layout;
  return text.str();
}

std::string SourceText(const Operand& operand) {
  std::string text;
  for (const size_t writer : operand.writers)
    text += (text.empty() ? "#" : ", #") + std::to_string(writer);
  return text.empty() ? (operand.is_constant ? "constant " : "input ") + Printable(operand.name)
                      : text;
}

std::string OutputShapeText(const Step& step) {
  return step.outputs.empty() ? "" : ShapeText(step.outputs[0].layout.shape());
}

}  // namespace

std::string Printable(const std::string& text) {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const size_t length = PrintableLength(std::string_view(text).substr(at));
    shown += length > 0 ? text.substr(at, length)
                        : Format("\\x%02x", static_cast<unsigned char>(text[at]));
    at += std::max<size_t>(length, 1);
  }
  return shown;
}

const char* MessageOf(const std::exception& error) {
  return typeid(error) == typeid(std::bad_alloc) ? "out of memory" : error.what();
}

std::string ShapeText(const TShape& shape) {
  std::string text;
  for (const dim_t size : shape)
    text += (text.empty() ? "" : "x") + (size < 0 ? "?" : std::to_string(size));
  return text.empty() ? "scalar" : text;
}

std::string StepLine(const RunReport& report, size_t index) {
  const Step& step = report.steps[index];
  return Format("#%-4zu %-32s %-16s ", index, Printable(OperatorText(step)).c_str(),
                OutputShapeText(step).c_str()) +
         KernelsText(step) + "  '" + Printable(step.name) + "'";
}

std::string StepFields(const Step& step) {
  return R"("name": ")" + Escaped(step.name) + R"(", "op": ")" + Escaped(OperatorText(step)) +
         R"(", "shape": ")" + OutputShapeText(step) + R"(", "kernels": ")" + KernelsText(step) +
         '"';
}

std::string AsText(const RunReport& report, const std::vector<std::string>& output_names) {
  std::ostringstream text;
  size_t index = 0;
  for (const Step& step : report.steps) {
    text << "#" << index++ << " " << Printable(OperatorText(step)) << " '" << Printable(step.name)
         << "'  [" << KernelsText(step) << "]\n";
    for (const Operand& input : step.inputs)
      text << "    < " << ArrayText(input) << ", from " << SourceText(input) << "\n";
    for (const Operand& output : step.outputs) text << "    > " << ArrayText(output) << "\n";
  }
  for (size_t i = 0; i < output_names.size(); ++i) {
    text << "output '" << Printable(output_names[i]) << "': " << ArrayText(report.outputs[i])
         << ", from " << SourceText(report.outputs[i]) << "\n";
  }
  const auto reorders = std::count_if(report.steps.begin(), report.steps.end(),
                                      [](const Step& step) { return step.is_reorder; });
  text << "steps: " << report.steps.size() << ", reorders: " << reorders
       << Format(", intermediate arrays: %.2f MiB\n",
                 static_cast<double>(report.arena_bytes) / (1 << 20));
  return text.str();
}

// Constants are left out, since they would crowd the picture.
std::string AsGraphviz(const RunReport& report, const std::vector<std::string>& output_names) {
  std::ostringstream text;
  text << "digraph {\n  node [shape=box];\n";
  std::map<std::string, size_t> inputs;
  const auto connect = [&](const Operand& operand, const std::string& to) {
    const std::string edge = " -> " + to + " [label=\" " + ArrayText(operand) + "\"];\n";
    for (const size_t writer : operand.writers) text << "  step" << writer << edge;
    if (operand.is_constant || !operand.writers.empty()) return;
    const auto [input, is_new] = inputs.emplace(operand.name, inputs.size());
    if (is_new)
      text << "  input" << input->second << " [shape=ellipse, label=\""
           << Escaped(operand.name, true) << "\"];\n";
    text << "  input" << input->second << edge;
  };
  for (size_t i = 0; i < report.steps.size(); ++i) {
    const Step& step = report.steps[i];
    text << "  step" << i << " [label=\"" << Escaped(OperatorText(step), true) << "\\n"
         << Escaped(step.name, true) << "\\n"
         << KernelsText(step) << "\"" << (step.is_reorder ? ", style=dashed" : "") << "];\n";
    for (const Operand& input : step.inputs) connect(input, "step" + std::to_string(i));
  }
  for (size_t i = 0; i < output_names.size(); ++i) {
    text << "  output" << i << " [shape=ellipse, label=\"" << Escaped(output_names[i], true)
         << "\"];\n";
    connect(report.outputs[i], "output" + std::to_string(i));
  }
  return text.str() + "}\n";
}

std::string AsProfile(const RunReport& report) {
  double total = 0;
  std::multimap<double, std::string, std::greater<>> steps;
  std::map<std::string, std::pair<double, int>> sums;
  size_t index = 0;
  for (const Step& step : report.steps) {
    steps.emplace(step.seconds, StepLine(report, index++));
    auto& [seconds, count] = sums[step.is_reorder ? "reorder" : step.op];
    seconds += step.seconds;
    ++count;
    total += step.seconds;
  }
  std::multimap<double, std::string, std::greater<>> operators;
  for (const auto& [op, sum] : sums)
    operators.emplace(sum.first, Format("%4d x ", sum.second) + op);
  std::string text;
  for (const auto& rows : {steps, operators}) {
    text += "\n";
    for (const auto& [seconds, line] : rows)
      text += Format("%9.1f us %5.1f%%  ", seconds * 1e6, 100 * seconds / total) + line + "\n";
  }
  return text;
}

std::string AsTrace(const RunReport& report) {
  std::string events;
  for (const Step& step : report.steps) {
    events += (events.empty() ? "\n" : ",\n") +
              Format(R"({"ph": "X", "pid": 1, "tid": 1, "ts": %.3f, "dur": %.3f)",
                     step.start_seconds * 1e6, step.seconds * 1e6);
    events += R"(, "name": ")" + Escaped(step.name) + R"(", "cat": ")" +
              Escaped(OperatorText(step)) + R"(", "args": {"kernels": ")" + KernelsText(step) +
              R"(", "output": ")" + (step.outputs.empty() ? "" : ArrayText(step.outputs[0])) +
              "\"}}";
  }
  return R"({"traceEvents": [)" + events + "\n]}\n";
}

}  // namespace dnnl_ops::command
