// A run's report in the forms that people and other programs read. Names come from the model's
// file, and stay text in each of them.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"

namespace dnnl_ops::command {

// Safe for a terminal: control characters and bytes that are not UTF-8 become escapes.
std::string Printable(const std::string& text);
// The library says how much memory it lacked and for what. The standard library gives only a name.
const char* MessageOf(const std::exception& error);
// "1x3x224x224", with "?" for any size.
std::string ShapeText(const TShape& shape);

// A step's number, operator, output shape, kernels and name: as a table's row, and (but for the
// number) as fields of a JSON object.
std::string StepLine(const RunReport& report, size_t index);
std::string StepFields(const RunReport::Step& step);

std::string AsText(const RunReport& report, const std::vector<std::string>& output_names);
std::string AsGraphviz(const RunReport& report, const std::vector<std::string>& output_names);
// The steps by falling time, then the totals of each operator.
std::string AsProfile(const RunReport& report);
// Chrome's trace event format, which Perfetto reads too.
std::string AsTrace(const RunReport& report);

}  // namespace dnnl_ops::command
