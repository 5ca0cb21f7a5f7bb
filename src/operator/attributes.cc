#include "operator/attributes.h"

#include <dmlc/parameter.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include <charconv>
#include <iterator>
#include <variant>
#include "base/error.h"
#include "base/text.h"

namespace dnnl_ops {
namespace {

using Choices = std::vector<Choice>;

bool IsNone(std::string_view text) { return EqualInAnyCase(text, "None"); }

// dmlc's own readers follow the global locale and round floats loosely. from_chars does neither.
template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  // Python 2 printed long integers so.
  if (!text.empty() && text.back() == 'L') text.remove_suffix(1);
  if (ParseWhole(text, value)) return true;
  // A double that is too small for a float, such as 1e-50, rounds to 0.
  double wide = 0;
  if (!std::is_same_v<T, float> || !ParseWhole(text, wide) || std::abs(wide) > 1) return false;
  value = static_cast<T>(wide);
  return true;
}

template <typename T>
std::string PrintNumber(T value) {
  char text[32];
  if constexpr (std::is_integral_v<T>) {
    return {text, std::to_chars(text, std::end(text), value).ptr};
  } else {
    return {text, std::to_chars(text, std::end(text), value, std::chars_format::general).ptr};
  }
}

// How each type of field is named, read and printed.
template <typename T>
struct Syntax {
  static std::string Kind(const Choices& /*choices*/) {
    return std::is_integral_v<T> ? "an integer" : "a number";
  }
  static bool Parse(std::string_view text, const Choices& /*choices*/, T& value) {
    return ParseNumber(text, value);
  }
  static std::string Print(T value, const Choices& /*choices*/) { return PrintNumber(value); }
};

template <>
struct Syntax<int> {
  static std::string Kind(const Choices& choices) {
    std::string kind;
    for (const Choice& choice : choices) {
      kind += StrCat(kind.empty() ? "one of " : ", ", choice.name);
    }
    return choices.empty() ? "a 32-bit integer" : kind;
  }
  static bool Parse(std::string_view text, const Choices& choices, int& value) {
    for (const Choice& choice : choices) {
      if (text != choice.name && !(IsNone(text) && IsNone(choice.name))) continue;
      value = choice.value;
      return true;
    }
    return choices.empty() && ParseNumber(text, value);
  }
  static std::string Print(int value, const Choices& choices) {
    for (const Choice& choice : choices) {
      if (choice.value == value) return choice.name;
    }
    return PrintNumber(value);
  }
};

template <>
struct Syntax<bool> {
  static std::string Kind(const Choices& /*choices*/) { return "a boolean"; }
  static bool Parse(std::string_view text, const Choices& /*choices*/, bool& value) {
    value = EqualInAnyCase(text, "True") || text == "1";
    return value || EqualInAnyCase(text, "False") || text == "0";
  }
  static std::string Print(bool value, const Choices& /*choices*/) {
    return value ? "True" : "False";
  }
};

template <typename T>
struct Syntax<std::vector<T>> {
  static std::string Kind(const Choices& choices) {
    return "a tuple, each entry " + Syntax<T>::Kind(choices);
  }
  static bool Parse(std::string_view text, const Choices& choices, std::vector<T>& value) {
    value.clear();
    if (text.empty()) return false;
    if (IsNone(text)) return true;
    if (text.front() == '(' || text.front() == '[') {
      if (text.back() != (text.front() == '(' ? ')' : ']')) return false;
      text = Trim(text.substr(1, text.size() - 2));
    } else if (text.find(',') != std::string_view::npos) {
      return false;
    }
    while (!text.empty()) {
      const size_t comma = std::min(text.find(','), text.size());
      if (!Syntax<T>::Parse(Trim(text.substr(0, comma)), choices, value.emplace_back()))
        return false;
      text.remove_prefix(std::min(comma + 1, text.size()));
    }
    return true;
  }
  static std::string Print(const std::vector<T>& value, const Choices& choices) {
    std::string text;
    for (const T& entry : value)
      text += (text.empty() ? "" : ",") + Syntax<T>::Print(entry, choices);
    return "(" + text + ")";
  }
};

template <>
struct Syntax<TShape> {
  static std::string Kind(const Choices& /*choices*/) {
    return StrCat("a tuple of up to ", TShape::kMaxRank, " integers");
  }
  static bool Parse(std::string_view text, const Choices& choices, TShape& value) {
    std::vector<dim_t> entries;
    if (!Syntax<std::vector<dim_t>>::Parse(text, choices, entries) ||
        entries.size() > TShape::kMaxRank)
      return false;
    value = TShape(entries.begin(), entries.end());
    return true;
  }
  static std::string Print(const TShape& value, const Choices& /*choices*/) {
    return StrCat(value);
  }
};

template <typename T>
struct Syntax<std::optional<T>> {
  static std::string Kind(const Choices& choices) { return Syntax<T>::Kind(choices) + " or None"; }
  static bool Parse(std::string_view text, const Choices& choices, std::optional<T>& value) {
    value.reset();
    return IsNone(text) || Syntax<T>::Parse(text, choices, value.emplace());
  }
  static std::string Print(const std::optional<T>& value, const Choices& choices) {
    return value ? Syntax<T>::Print(*value, choices) : "None";
  }
};

// Gives a field the numbers from `first` on, or throws.
template <typename T>
void Assign(const AttributeNumbers& numbers, size_t first, T& field) {
  const char* const at = static_cast<const char*>(numbers.data) + first * sizeof(int64_t);
  int64_t integer = 0;
  double real = 0;
  std::memcpy(numbers.are_real ? static_cast<void*>(&real) : &integer, at, sizeof(int64_t));
  if constexpr (std::is_integral_v<T>) {
    Require(!numbers.are_real, "attribute ", numbers.key, " takes integers, not ", real);
    Require(integer >= std::numeric_limits<T>::min() && integer <= std::numeric_limits<T>::max(),
            "attribute ", numbers.key, " cannot hold ", integer);
  }
  field = numbers.are_real ? static_cast<T>(real) : static_cast<T>(integer);
}
template <typename T>
void Assign(const AttributeNumbers& numbers, size_t first, std::optional<T>& field) {
  Assign(numbers, first, field.emplace());
}

template <typename T>
void Assign(const AttributeNumbers& numbers, T& field) {
  Require(numbers.count == 1, "attribute ", numbers.key, " takes one number, not ", numbers.count);
  Assign(numbers, 0, field);
}
template <typename T>
void Assign(const AttributeNumbers& numbers, std::vector<T>& field) {
  field.resize(numbers.count);
  for (size_t i = 0; i < numbers.count; ++i) Assign(numbers, i, field[i]);
}
void Assign(const AttributeNumbers& numbers, TShape& field) {
  field = TShape(static_cast<int>(std::min<size_t>(numbers.count, INT32_MAX)), 0);
  for (int i = 0; i < field.ndim(); ++i) Assign(numbers, i, field[i]);
}
template <typename T>
void Assign(const AttributeNumbers& numbers, std::optional<T>& field) {
  Assign(numbers, field.emplace());
}

// It knows its field's address, so the manager's `head` plays no part.
template <typename T>
class Entry final : public dmlc::parameter::FieldAccessEntry {
 public:
  Entry(const char* key, T& field, const char* description, Choices choices, bool required)
      : field_(field), choices_(std::move(choices)) {
    key_ = key;
    type_ = Syntax<T>::Kind(choices_);
    description_ = description;
    has_default_ = !required;
    default_ = Syntax<T>::Print(field, choices_);
  }

  void SetDefault(void* /*head*/) const override {
    Require(has_default_, "the required attribute ", key_, " (", type_, ") is missing");
  }
  void Set(void* /*head*/, const std::string& text) const override {
    Require(Syntax<T>::Parse(Trim(text), choices_, field_), "attribute ", key_, " must be ", type_,
            ", not '", text, "'");
  }
  std::string GetStringValue(void* /*head*/) const override {
    return Syntax<T>::Print(field_, choices_);
  }
  dmlc::ParamFieldInfo GetFieldInfo() const override {
    const std::string need = has_default_ ? "default " + default_ : "required";
    return {key_, type_, type_ + "; " + need, description_};
  }

 private:
  void PrintDefaultValueString(std::ostream& stream) const override { stream << default_; }

  T& field_;
  Choices choices_;
  std::string default_;
};

// A host's annotations, its choice of device, and hints that concern only a GPU.
bool IsIgnored(std::string_view key) {
  if (key == "workspace" || key == "cudnn_tune" || key == "cudnn_off" || key == "ctx") return true;
  return key.size() > 4 && key.substr(0, 2) == "__" && key.substr(key.size() - 2) == "__";
}

}  // namespace

Fields::Fields(const AttributeTexts* dict)
    : dict_(dict), manager_(std::make_unique<dmlc::parameter::ParamManager>()) {}

Fields::Fields(const std::any& given, AttributeTexts* texts) : given_(&given), texts_(texts) {}

Fields::Fields(NumberFields* found) : found_(found) {}

Fields::~Fields() = default;

template <typename T>
void Fields::Add(const char* key, T& field, const char* description, Choices choices,
                 bool required) {
  if (found_ != nullptr) {
    // A flag or a choice may decide the ports, the types or the layouts.
    if constexpr (!std::is_same_v<T, bool> && !std::is_same_v<T, std::optional<bool>>) {
      const auto assign = [](const AttributeNumbers& numbers, void* own) {
        Assign(numbers, *static_cast<T*>(own));
      };
      if (choices.empty())
        found_->fields.push_back({key, reinterpret_cast<uintptr_t>(&field), assign});
    }
    return;
  }
  if (given_ == nullptr) {
    manager_->AddEntry(key, new Entry<T>(key, field, description, std::move(choices), required));
    return;
  }
  // Texts are compared, since 0 and -0 are equal as numbers.
  std::string usual = required ? "" : Syntax<T>::Print(field, choices);
  writers_.emplace_back(
      [this, key, &field, usual = std::move(usual), choices = std::move(choices)] {
        std::string text = Syntax<T>::Print(field, choices);
        if (text != usual) texts_->emplace(key, std::move(text));
      });
}

template void Fields::Add(const char*, int&, const char*, Choices, bool);
template void Fields::Add(const char*, dim_t&, const char*, Choices, bool);
template void Fields::Add(const char*, bool&, const char*, Choices, bool);
template void Fields::Add(const char*, float&, const char*, Choices, bool);
template void Fields::Add(const char*, double&, const char*, Choices, bool);
template void Fields::Add(const char*, TShape&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<int>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<dim_t>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<bool>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<float>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<double>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::optional<TShape>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::vector<int>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::vector<dim_t>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::vector<double>&, const char*, Choices, bool);
template void Fields::Add(const char*, std::vector<std::optional<dim_t>>&, const char*, Choices,
                          bool);

Choices TypeChoices() {
  Choices choices;
  for (const int dtype : {kFloat32, kFloat64, kFloat16, kBfloat16, kFloat8E5M2, kFloat8E4M3, kInt8,
                          kUint8, kInt32, kInt64, kBool}) {
    choices.push_back({TypeName(dtype), dtype});
  }
  return choices;
}

void Fields::Read() const {
  if (dict_ == nullptr) return;
  // First, because a misspelt key is the likeliest reason for a missing one.
  for (const auto& [key, text] : *dict_) {
    if (manager_->Find(key) != nullptr || IsIgnored(key)) continue;
    std::string valid;
    for (const AttributeInfo& field : Describe()) valid += (valid.empty() ? "" : ", ") + field.name;
    Fail("unknown attribute '", key, "'; ",
         valid.empty() ? "this operator has none" : "the attributes are " + valid);
  }
  manager_->RunInit(nullptr, dict_->begin(), dict_->end(), nullptr, dmlc::parameter::kAllowUnknown);
}

// A second name for an attribute is read into a variable outside the struct.
void Fields::KeepFieldsOf(const void* param, size_t bytes) const {
  std::vector<NumberFields::Field>& fields = found_->fields;
  for (NumberFields::Field& field : fields) field.offset -= reinterpret_cast<uintptr_t>(param);
  const auto is_outside = [&](const NumberFields::Field& field) { return field.offset >= bytes; };
  fields.erase(std::remove_if(fields.begin(), fields.end(), is_outside), fields.end());
}

void Fields::Write() const {
  for (const std::function<void()>& write : writers_) write();
}

std::vector<AttributeInfo> Fields::Describe() const {
  std::vector<AttributeInfo> attributes;
  for (const dmlc::ParamFieldInfo& field : manager_->GetFieldInfo()) {
    attributes.push_back({field.name, field.type_info_str, field.description});
  }
  return attributes;
}

std::any ParseNoAttributes(Fields& fields) {
  std::monostate nothing;
  fields.Fill(nothing);
  return {};
}

std::any DefaultAttributes(const Op& op) {
  Fields fields(static_cast<const AttributeTexts*>(nullptr));
  return op.parse(fields);
}

AttributeTexts TextsOf(const NodeAttrs& attrs) {
  if (!attrs.dict.empty() || !attrs.parsed.has_value()) return attrs.dict;
  AttributeTexts texts;
  Fields fields(attrs.parsed, &texts);
  attrs.op->parse(fields);
  return texts;
}

std::string ExactText(double number) { return PrintNumber(number); }

std::optional<int64_t> IntegerAttribute(const NodeAttrs& attrs, const char* key) {
  const auto entry = attrs.dict.find(key);
  int64_t value = 0;
  if (entry == attrs.dict.end() || !ParseNumber(Trim(entry->second), value)) return std::nullopt;
  return value;
}

}  // namespace dnnl_ops
