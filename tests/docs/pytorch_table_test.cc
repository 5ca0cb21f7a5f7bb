// docs/pytorch-mapping.md has all its rows, and names only what exists.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "dnnl_ops/gemm.h"
#include "dnnl_ops/packing.h"
#include "reference/forms.h"

namespace dnnl_ops::tools {
namespace {

// This file does not compile if one of them goes.
const std::set<std::string> kFunctions = {"NDArray()",
                                          "NDArray::Wrap()",
                                          "NDArray::Reorder()",
                                          "NDArray::Reshape()",
                                          "NDArray::Transpose()",
                                          "PackWeights()",
                                          "gemm()"};
[[maybe_unused]] void UseFunctions(const Bfloat16* a, float* c) {
  PackWeights({}, NDArray::Wrap(c, TShape()).Reorder(Layout()).Reshape({}).Transpose());
  gemm(kNoTranspose, kTranspose, 1, 1, 1, 1.0f, a, 1, a, 1, 0.0f, c, 1);
}

Names Split(const std::string& text, char separator) {
  Names parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// What stands between backquotes.
Names Codes(const std::string& cell) {
  const Names parts = Split(cell, '`');
  Names codes;
  for (size_t i = 1; i < parts.size(); i += 2) codes.push_back(parts[i]);
  return codes;
}

struct Row {
  Names calls;
  // key=value, or the name of a row whose attributes apply.
  Names attributes;
  Names notes;
};

std::map<std::string, Row> ReadTable() {
  std::map<std::string, Row> rows;
  std::ifstream page(DOCS_FOLDER "/pytorch-mapping.md");
  for (std::string line; std::getline(page, line);) {
    if (line.rfind("| `", 0) != 0) continue;
    const Names cells = Split(line, '|');
    const Row row = {Codes(cells.at(2)), Codes(cells.at(3)), Codes(cells.at(4))};
    EXPECT_TRUE(rows.emplace(Codes(cells[1]).at(0), row).second) << "twice: " << line;
  }
  return rows;
}

bool IsSetting(const std::string& code) {
  return code.find('=') != std::string::npos && code.find('"') == std::string::npos;
}

void ExpectAttribute(const OperatorInfo& info, const std::string& setting) {
  const Names sides = Split(setting, '=');
  const auto found =
      std::find_if(info.attributes.begin(), info.attributes.end(),
                   [&](const AttributeInfo& attribute) { return attribute.name == sides.at(0); });
  ASSERT_NE(found, info.attributes.end()) << info.name << " lacks " << setting;
  const std::string values = AttributeType(*found).values + ",";
  if (values.rfind("one of", 0) != 0 || sides.at(1) == sides[0]) return;
  EXPECT_NE(values.find(" " + sides[1] + ","), std::string::npos)
      << setting << " is not " << values;
}

TEST(PyTorchTable, HasEveryRowAndTheGemm) {
  const auto rows = ReadTable();
  EXPECT_EQ(rows.count("mkldnn_gemm"), 1u);
  EXPECT_EQ(rows.size(), 56u + 1);
}

TEST(PyTorchTable, NamesOnlyWhatExists) {
  const auto rows = ReadTable();
  for (const auto& [name, row] : rows) {
    SCOPED_TRACE(name);
    EXPECT_FALSE(row.calls.empty());
    const bool refers = !row.attributes.empty() && !IsSetting(row.attributes[0]);
    const Row& model = refers ? rows.at(row.attributes[0]) : row;
    for (const std::string& call : row.calls) {
      if (kFunctions.count(call) > 0) continue;
      const OperatorInfo info = DescribeOperator(call);
      for (const std::string& setting : model.attributes) ExpectAttribute(info, setting);
      for (const std::string& code : model.notes) {
        if (IsSetting(code)) ExpectAttribute(info, code);
      }
    }
    for (const std::string& code : row.notes) {
      if (code[0] == '_') DescribeOperator(code);  // Throws if it is unknown.
    }
  }
}

}  // namespace
}  // namespace dnnl_ops::tools
