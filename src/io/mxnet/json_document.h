#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace dnnl_ops::io::mxnet {

using Json = nlohmann::json;

// Parsed JSON of bounded depth. It builds and takes apart the tree itself, because Json allocates
// to destroy a container that is not empty, and so ends the process when memory has run out.
class JsonDocument {
 public:
  explicit JsonDocument(std::string_view text) {
    Builder builder{root_};
    try {
      Json::sax_parse(text, &builder);
    } catch (...) {
      Empty(root_);
      throw;
    }
  }
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;
  ~JsonDocument() { Empty(root_); }  // NOLINT(bugprone-exception-escape): nothing is allocated.

  const Json& root() const { return root_; }

 private:
  static constexpr size_t kMostDepth = 32;

  static void Empty(Json& value) {
    if (!value.is_structured()) return;
    for (Json& member : value) Empty(member);
    value.clear();
  }

  // NOLINTBEGIN(readability-identifier-naming): the parser's names for its events.
  struct Builder {
    Json& root;
    std::vector<Json*> open = {};
    Json* member = nullptr;

    Json& Next() {
      if (open.empty()) return root;
      return open.back()->is_array() ? open.back()->emplace_back() : *member;
    }
    bool Add(Json value) {
      Next() = std::move(value);
      return true;
    }
    bool Open(Json::value_t type) {
      Require(open.size() < kMostDepth, "it nests more than ", kMostDepth, " levels deep");
      open.push_back(&(Next() = Json(type)));
      return true;
    }
    bool Close() {
      open.pop_back();
      return true;
    }

    bool null() { return Add(nullptr); }
    bool boolean(bool value) { return Add(value); }
    bool number_integer(int64_t value) { return Add(value); }
    bool number_unsigned(uint64_t value) { return Add(value); }
    bool number_float(double value, const std::string& /*text*/) { return Add(value); }
    bool string(std::string& value) { return Add(std::move(value)); }
    static bool binary(Json::binary_t& /*value*/) { return false; }
    bool start_object(size_t /*size*/) { return Open(Json::value_t::object); }
    bool start_array(size_t /*size*/) { return Open(Json::value_t::array); }
    bool end_object() { return Close(); }
    bool end_array() { return Close(); }
    bool key(const std::string& name) {
      member = &(*open.back())[name];
      Empty(*member);  // A key may come twice.
      return true;
    }
    static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                            const Json::exception& error) {
      const std::string_view message = error.what();
      Fail("it is not valid JSON in UTF-8:", message.substr(message.find(']') + 1, 200));
    }
  };
  // NOLINTEND(readability-identifier-naming)

  Json root_;
};

}  // namespace dnnl_ops::io::mxnet
