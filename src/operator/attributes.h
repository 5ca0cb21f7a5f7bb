// Attributes, from MXNet's strings to the fields of a struct. dmlc's parameter manager matches the
// keys; it stays behind this class because its header is slow to compile.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "dnnl_ops/registry.h"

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

class Fields {
 public:
  // Null only collects the declarations, for Describe.
  explicit Fields(const std::unordered_map<std::string, std::string>* dict);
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

  // Sets the declared fields from the dictionary.
  void Fill() const;
  std::vector<AttributeInfo> Describe() const;

 private:
  template <typename T>
  void Add(const char* key, T& field, const char* description, std::vector<Choice> choices,
           bool required);

  const std::unordered_map<std::string, std::string>* dict_;
  std::unique_ptr<dmlc::parameter::ParamManager> manager_;
};

std::any ParseNoAttributes(Fields& fields);

// Nothing unless the dictionary has `key`, written as an integer that int64 holds.
std::optional<int64_t> IntegerAttribute(const NodeAttrs& attrs, const char* key);

}  // namespace dnnl_ops
