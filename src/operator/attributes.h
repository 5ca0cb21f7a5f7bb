// Attributes, from MXNet's strings to the fields of a struct and back. dmlc's parameter manager
// matches the keys; it stays behind this class because its header is slow to compile.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <functional>
#include <utility>
#include "dnnl_ops/registry.h"
#include "operator/op.h"

namespace dmlc::parameter {
class ParamManager;
}

namespace dnnl_ops {

struct Choice {
  const char* name;
  int value;
};

// Every element type, by its name.
std::vector<Choice> TypeChoices();

using AttributeTexts = std::unordered_map<std::string, std::string>;

// Numbers for the attribute `key`: one, or the entries of a tuple.
struct AttributeNumbers {
  const char* key;
  // int64_t or double.
  const void* data;
  size_t count;
  bool are_real;
};

// Where an operator's struct has its attributes that are numbers or tuples.
struct NumberFields {
  struct Field {
    const char* key;
    uintptr_t offset;
    // It throws if the numbers do not suit the field.
    void (*assign)(const AttributeNumbers& numbers, void* field);
  };
  std::vector<Field> fields;
  void* (*find_struct)(std::any& parsed) = nullptr;
};

class Fields {
 public:
  // Null only collects the declarations, for Describe.
  explicit Fields(const AttributeTexts* dict);
  // The other way: spells out the struct that `given` holds.
  Fields(const std::any& given, AttributeTexts* texts);
  // Finds the fields that a graph may compute.
  explicit Fields(NumberFields* found);
  ~Fields();

  // An optional field's default is the value that it holds now. attributes.cc lists the types that
  // T may be. With choices it is int or an optional int.
  template <typename T>
  void Optional(const char* key, T& field, const char* description,
                std::vector<Choice> choices = {}) {
    Add(key, field, description, std::move(choices), false);
  }
  template <typename T>
  void Required(const char* key, T& field, const char* description,
                std::vector<Choice> choices = {}) {
    Add(key, field, description, std::move(choices), true);
  }

  // Ends the declarations. Sets `param`, the struct that Op::parse returns, from the dictionary or
  // from the struct that was given.
  template <typename Param>
  void Fill(Param& param) const {
    if (found_ != nullptr) {
      found_->find_struct = [](std::any& parsed) -> void* {
        return &std::any_cast<Param&>(parsed);
      };
      return KeepFieldsOf(&param, sizeof(Param));
    }
    if (given_ == nullptr) return Read();
    param = std::any_cast<const Param&>(*given_);
    Write();
  }
  std::vector<AttributeInfo> Describe() const;

 private:
  template <typename T>
  void Add(const char* key, T& field, const char* description, std::vector<Choice> choices,
           bool required);

  void Read() const;
  void Write() const;
  void KeepFieldsOf(const void* param, size_t bytes) const;

  const AttributeTexts* dict_ = nullptr;
  std::unique_ptr<dmlc::parameter::ParamManager> manager_;
  const std::any* given_ = nullptr;
  AttributeTexts* texts_ = nullptr;
  NumberFields* found_ = nullptr;
  std::vector<std::function<void()>> writers_;
};

std::any ParseNoAttributes(Fields& fields);

// The operator's struct with its defaults, which may differ from those of the struct's type.
std::any DefaultAttributes(const Op& op);

// The dictionary, if the attributes came as text. Otherwise the struct's required fields and those
// that differ from their defaults, in text that reads back as the same values.
AttributeTexts TextsOf(const NodeAttrs& attrs);

// The shortest text that reads back as the same number.
std::string ExactText(double number);

// Nothing unless the dictionary has `key`, written as an integer that int64 holds.
std::optional<int64_t> IntegerAttribute(const NodeAttrs& attrs, const char* key);

}  // namespace dnnl_ops
