#include "reference/forms.h"

#include <sstream>
#include <stdexcept>

namespace dnnl_ops::tools {
namespace {

bool StartsWith(const std::string& text, const std::string& start) {
  return text.rfind(start, 0) == 0;
}

Names SamplesOf(const AttributeType& type) {
  if (StartsWith(type.values, "a boolean")) return {"True", "False"};
  if (StartsWith(type.values, "a tuple")) return {"(2,2)", "(2,)"};
  const std::string choices = "one of ";
  if (!StartsWith(type.values, choices)) return {"2", "1", "0"};
  Names names;
  std::istringstream words(type.values.substr(choices.size()));
  for (std::string word; words >> word && word != "or";)
    names.push_back(word.substr(0, word.find(',')));
  return names;
}

std::optional<Arguments> TryArguments(const std::string& name, const Settings& settings) {
  try {
    const NodeAttrs attrs = MakeAttrs(name, {settings.begin(), settings.end()});
    return Arguments{ListInputs(attrs), CountRequiredInputs(attrs), ListOutputs(attrs)};
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

Settings Changed(const Settings& settings, Settings changes) {
  changes.insert(settings.begin(), settings.end());
  return changes;
}

// No change, each change of one attribute, and each of two.
std::vector<Settings> ChangesOf(const OperatorInfo& info) {
  std::vector<Settings> changes(1);
  for (const AttributeInfo& attribute : info.attributes) {
    const AttributeType type(attribute);
    for (const std::string& sample : SamplesOf(type)) {
      if (sample != type.default_value) changes.push_back({{attribute.name, sample}});
    }
  }
  const size_t singles = changes.size();
  for (size_t second = 2; second < singles; ++second) {
    for (size_t first = 1; first < second; ++first) {
      const Settings both = Changed(changes[first], changes[second]);
      if (both.size() == 2) changes.push_back(both);
    }
  }
  return changes;
}

// Every combination of samples of the required attributes.
std::vector<Settings> RequiredSettings(const OperatorInfo& info) {
  std::vector<Settings> all(1);
  for (const AttributeInfo& attribute : info.attributes) {
    const AttributeType type(attribute);
    if (!type.default_value.empty()) continue;
    std::vector<Settings> longer;
    for (const Settings& settings : all) {
      for (const std::string& sample : SamplesOf(type))
        longer.push_back(Changed(settings, {{attribute.name, sample}}));
    }
    all = longer;
  }
  return all;
}

Settings FirstAccepted(const OperatorInfo& info, const std::vector<Settings>& changes) {
  const std::vector<Settings> required = RequiredSettings(info);
  for (const Settings& change : changes) {
    for (const Settings& settings : required) {
      if (TryArguments(info.name, Changed(settings, change))) return Changed(settings, change);
    }
  }
  throw std::runtime_error(info.name + " accepts none of the sample attributes in " __FILE__);
}

}  // namespace

std::string BackwardOf(const std::string& name) {
  try {
    return DescribeOperator("_backward_" + name).name;
  } catch (const std::runtime_error&) {
    return "";
  }
}

AttributeType::AttributeType(const AttributeInfo& attribute) {
  const std::string mark = "; default ";
  const size_t end = attribute.type.find(';');
  values = attribute.type.substr(0, end);
  if (StartsWith(attribute.type.substr(end), mark))
    default_value = attribute.type.substr(end + mark.size());
}

std::vector<Form> FormsOf(const std::string& name) {
  const OperatorInfo info = DescribeOperator(name);
  const std::string backward = BackwardOf(name);
  const std::vector<Settings> changes = ChangesOf(info);
  const Settings first = FirstAccepted(info, changes);
  std::vector<Form> forms;
  for (const Settings& change : changes) {
    const Settings settings = Changed(first, change);
    if (const auto forward = TryArguments(name, settings)) {
      forms.push_back(
          {change, *forward, backward.empty() ? std::nullopt : TryArguments(backward, settings)});
    }
  }
  return forms;
}

}  // namespace dnnl_ops::tools
