// A release's operators.txt has a line of names for each operator. Under it, each attribute has an
// indented line with its name and its AttributeInfo::type.
#include <dnnl_ops/registry.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace dnnl_ops {
namespace {

std::set<std::string> ChoicesOf(const std::string& type) {
  std::set<std::string> choices;
  std::istringstream values(type.substr(0, type.find(';')));
  for (std::string choice; std::getline(values >> std::ws, choice, ',');) choices.insert(choice);
  return choices;
}

void CheckAttribute(const OperatorInfo& info, const std::string& name, const std::string& type) {
  const auto now = std::find_if(info.attributes.begin(), info.attributes.end(),
                                [&](const AttributeInfo& each) { return each.name == name; });
  ASSERT_NE(now, info.attributes.end()) << info.name << " has lost " << name;
  const std::set<std::string> choices = ChoicesOf(now->type);
  for (const std::string& choice : ChoicesOf(type)) {
    EXPECT_EQ(choices.count(choice), 1U) << info.name << "'s " << name << " has lost " << choice;
  }
  const std::string old_default = type.substr(type.find(';'));
  if (old_default == "; required") return;
  EXPECT_EQ(now->type.substr(now->type.find(';')), old_default) << info.name << "'s " << name;
}

TEST(Releases, KeepTheirOperatorsAttributesAndDefaults) {
  int attributes = 0;
  for (const auto& folder : std::filesystem::directory_iterator(RELEASES)) {
    std::ifstream list(folder.path() / "operators.txt");
    OperatorInfo info;
    for (std::string line; std::getline(list, line);) {
      std::istringstream words(line);
      std::string name, type;
      if (line.at(0) != ' ') {
        while (words >> name) info = DescribeOperator(name);
        continue;
      }
      std::getline(words >> name >> std::ws, type);
      CheckAttribute(info, name, type);
      ++attributes;
    }
  }
  EXPECT_GT(attributes, 0);
}

}  // namespace
}  // namespace dnnl_ops
