// Prints docs/reference.md from the registry.
#include <algorithm>
#include <cctype>
#include <iostream>
#include <set>

#include "reference/forms.h"

namespace dnnl_ops::tools {
namespace {

constexpr const char* kPreface = R"(# Operator reference

`make docs` writes this page from the registry; to change it, edit the operators' descriptions.
[operators.md](operators.md) has the rules common to all, and [pytorch-mapping.md](pytorch-mapping.md) the way from PyTorch's names.

The backward operator is `_backward_` plus the name, and takes the same attributes. Inputs in brackets may
be left out, all together. A row that names attributes gives the arrays where those alone are changed.
Among the values, a shape is a tuple of up to 16 integers.
)";

std::string Join(const Names& parts, const std::string& separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text += (text.empty() ? "" : separator) + part;
  }
  return text;
}

std::string Code(const std::string& text) { return "`" + text + "`"; }
std::string Codes(Names names) {
  std::transform(names.begin(), names.end(), names.begin(), Code);
  return Join(names, ", ");
}

// Plain text as Markdown. Marks within a word or between spaces mean nothing there.
std::string Escaped(const std::string& text) {
  const std::string padded = " " + text + " ";
  std::string result;
  for (size_t i = 1; i <= text.size(); ++i) {
    const char before = padded[i - 1], mark = padded[i], after = padded[i + 1];
    if (mark == '|' || mark == '\\' || (mark == '<' && std::isalpha(after)) ||
        (mark == ']' && after == '(') || (mark == '*' && (before != ' ' || after != ' ')) ||
        (mark == '_' && !std::isalnum(before))) {
      result += '\\';
    }
    result += mark;
  }
  return result;
}

std::string Row(const Names& cells) {
  std::string row = "|";
  for (const std::string& cell : cells) row += cell.empty() ? " |" : " " + cell + " |";
  return row + "\n";
}

// Leaves out the columns that are empty.
std::string Table(Names heads, std::vector<Names> rows) {
  for (size_t column = heads.size(); column-- > 0;) {
    if (std::any_of(rows.begin(), rows.end(),
                    [&](const Names& row) { return !row[column].empty(); }))
      continue;
    heads.erase(heads.begin() + column);
    for (Names& row : rows) row.erase(row.begin() + column);
  }
  if (heads.empty()) return "";
  std::string table = "\n" + Row(heads) + Row(Names(heads.size(), "---"));
  for (const Names& row : rows) table += Row(row);
  return table;
}

// The first of a numbered series stands for all of it.
Names WithoutSeries(Names::const_iterator begin, Names::const_iterator end) {
  Names names;
  for (auto name = begin; name != end; ++name) {
    const size_t digit = name->find_first_of("0123456789");
    if (digit == std::string::npos) {
      names.push_back(*name);
    } else if ((*name)[digit] == '0') {
      names.push_back(*name + ", ...");
    } else if (std::count(begin, end, std::string(*name).replace(digit, 1, "0")) == 0) {
      names.push_back(*name);
    }
  }
  return names;
}

std::string TextOf(const Arguments& arguments) {
  const auto optional = arguments.inputs.begin() + arguments.required_inputs;
  Names inputs = WithoutSeries(arguments.inputs.begin(), optional);
  if (optional != arguments.inputs.end()) {
    inputs.push_back("[" + Join(WithoutSeries(optional, arguments.inputs.end()), ", ") + "]");
  }
  return (inputs.empty() ? "nothing" : Join(inputs, ", ")) + " → " +
         Join(WithoutSeries(arguments.outputs.begin(), arguments.outputs.end()), ", ");
}

// Notes the arrays' names, and says whether one was new.
bool HasNewName(const Form& form, std::set<std::string>& seen) {
  const size_t before = seen.size();
  for (const Names* names : {&form.forward.inputs, &form.forward.outputs}) {
    for (const std::string& name : WithoutSeries(names->begin(), names->end())) seen.insert(name);
  }
  return seen.size() > before;
}

AttributeType TypeOf(const OperatorInfo& info, const std::string& key) {
  return AttributeType(
      *std::find_if(info.attributes.begin(), info.attributes.end(),
                    [&](const AttributeInfo& other) { return other.name == key; }));
}

// What counts of an attribute that is unset by default is that it is set, not the sample value.
std::string Condition(const OperatorInfo& info, const Settings& changes) {
  Names parts;
  for (const auto& [key, value] : changes) {
    const std::string usual = TypeOf(info, key).default_value;
    const bool is_set = (usual == "None" || usual == "()") && value != "True" && value != "False";
    parts.push_back(is_set ? Code(key) : Code(key).insert(key.size() + 1, "=" + value));
  }
  return Join(parts, " and ");
}

std::string ArraysTable(const OperatorInfo& info) {
  std::vector<Names> rows;
  std::vector<std::vector<Settings>> causes;
  std::set<std::string> seen_names;
  std::set<std::string> deciding_keys;
  for (const Form& form : FormsOf(info.name)) {
    // Two changes mostly do what each does alone.
    if (!HasNewName(form, seen_names) && form.changes.size() > 1) continue;
    const Names row = {"", TextOf(form.forward), form.backward ? TextOf(*form.backward) : ""};
    const size_t place = std::find(rows.begin(), rows.end(), row) - rows.begin();
    if (place == rows.size()) {
      rows.push_back(row);
      causes.emplace_back();
    }
    if (!form.changes.empty()) causes[place].push_back(form.changes);
    if (place > 0 && form.changes.size() == 1) deciding_keys.insert(form.changes.begin()->first);
  }
  for (size_t place = 0; place < rows.size() && rows.size() > 1; ++place) {
    Names conditions;
    for (const Settings& changes : causes[place]) {
      // The first row names only the attributes that decide and have no default.
      const std::string& key = changes.begin()->first;
      if (place == 0 && (deciding_keys.count(key) == 0 || !TypeOf(info, key).default_value.empty()))
        continue;
      const std::string condition = Condition(info, changes);
      if (std::count(conditions.begin(), conditions.end(), condition) == 0)
        conditions.push_back(condition);
    }
    rows[place][0] = conditions.empty() ? "the defaults" : Join(conditions, " or ");
  }
  return Table({"With", "Forward", "Backward"}, rows);
}

// In the words that the preface explains.
std::string Shortened(std::string values) {
  const std::pair<std::string, std::string> words[] = {{"a tuple of up to 16 integers", "shape"},
                                                       {"a tuple, each entry an ", "tuple, each "},
                                                       {"a tuple, each entry a ", "tuple, each "},
                                                       {"32-bit integer", "int32"},
                                                       {"integer", "int64"},
                                                       {"one of ", ""}};
  for (const auto& [word, shorter] : words) {
    if (const size_t at = values.find(word); at != std::string::npos)
      values.replace(at, word.size(), shorter);
  }
  const bool has_article = values.rfind("a ", 0) == 0 || values.rfind("an ", 0) == 0;
  return has_article ? values.substr(values.find(' ') + 1) : values;
}

std::string AttributesTable(const OperatorInfo& info) {
  std::vector<Names> rows;
  for (const AttributeInfo& attribute : info.attributes) {
    const AttributeType type(attribute);
    rows.push_back({Code(attribute.name), Shortened(type.values),
                    type.default_value.empty() ? "required" : Code(type.default_value),
                    Escaped(attribute.description)});
  }
  return Table({"Attribute", "Values", "Default", "Meaning"}, rows);
}

struct Entry {
  explicit Entry(const std::string& op) {
    const OperatorInfo info = DescribeOperator(op);
    name = info.name;
    aliases = info.aliases;
    description = Escaped(info.description);
    tables = ArraysTable(info) + AttributesTable(info);
    if (BackwardOf(name).empty()) return;
    const OperatorInfo backward = DescribeOperator(BackwardOf(name));
    aliases.push_back(backward.name);
    aliases.insert(aliases.end(), backward.aliases.begin(), backward.aliases.end());
    aliases.erase(std::find(aliases.begin(), aliases.end(), "_backward_" + name));
    const bool says_nothing = backward.description == "The gradient of " + name + "." ||
                              backward.description == "The gradients of " + name + ".";
    if (!says_nothing) description += " **Backward:** " + Escaped(backward.description);
  }

  std::string name;
  // The backward operator's too.
  Names aliases;
  std::string description;
  std::string tables;
};

// For operators with the same arrays and attributes.
std::string Section(const std::vector<Entry>& group) {
  const Entry& first = group[0];
  if (group.size() == 1) {
    return "\n## " + Code(first.name) + "\n\n" + first.description + "\n" +
           (first.aliases.empty() ? "" : "\nOther names: " + Codes(first.aliases) + ".\n") +
           first.tables;
  }
  constexpr size_t kMostInHeading = 4;
  Names names;
  std::vector<Names> rows;
  for (const Entry& entry : group) {
    if (names.size() < kMostInHeading) names.push_back(entry.name);
    rows.push_back({Code(entry.name), entry.description, Codes(entry.aliases)});
  }
  return "\n## " + Codes(names) + (group.size() > names.size() ? " and others\n" : "\n") +
         Table({"Operator", "Meaning", "Other names"}, rows) + first.tables;
}

std::string SortKey(std::string name) {
  name.erase(std::remove(name.begin(), name.end(), '_'), name.end());
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

std::string Reference() {
  Names names = ListOperators();
  std::stable_sort(names.begin(), names.end(),
                   [](const auto& a, const auto& b) { return SortKey(a) < SortKey(b); });
  std::set<std::string> backward;
  for (const std::string& name : names) backward.insert(BackwardOf(name));

  std::vector<std::vector<Entry>> groups;
  std::map<std::string, size_t> group_of_tables;
  for (const std::string& name : names) {
    if (backward.count(name) > 0) continue;
    const Entry entry(name);
    const size_t place = group_of_tables.emplace(entry.tables, groups.size()).first->second;
    if (place == groups.size()) groups.emplace_back();
    groups[place].push_back(entry);
  }
  std::string page = kPreface;
  for (const auto& group : groups) page += Section(group);
  return page;
}

}  // namespace
}  // namespace dnnl_ops::tools

int main() {
  try {
    return std::cout << dnnl_ops::tools::Reference() << std::flush ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
