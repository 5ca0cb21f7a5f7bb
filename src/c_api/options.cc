#include "c_api/options.h"

#include <string>
#include <string_view>

#include "c_api/boundary.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops::c_api {
namespace {

struct Option {
  std::string_view name;
  std::optional<int64_t> dnnl_ops_options::*field;
  int64_t least;
  int64_t most;
  // What it is while it is not set, unless the process decides that.
  std::optional<int64_t> usual;
};

constexpr Option kOptions[] = {
    {"num_threads", &dnnl_ops_options::num_threads, 0, kMostThreads, 0},
    {"is_train", &dnnl_ops_options::is_train, 0, 1, 0},
    {"strict_math", &dnnl_ops_options::strict_math, 0, 1, std::nullopt},
    {"optimize", &dnnl_ops_options::optimize, 0, 1, 1},
    {"seed", &dnnl_ops_options::seed, INT64_MIN, INT64_MAX, std::nullopt}};

const Option& FindOption(std::string_view name) {
  for (const Option& option : kOptions) {
    if (option.name == name) return option;
  }
  std::string names;
  for (const Option& option : kOptions) names += StrCat(names.empty() ? "" : ", ", option.name);
  Fail("there is no option '", name, "'; the options are ", names);
}

}  // namespace

const dnnl_ops_options& OptionsAt(const dnnl_ops_options* options) {
  static constexpr dnnl_ops_options kDefaults{};
  return options != nullptr ? *options : kDefaults;
}

OpContext ContextOf(const dnnl_ops_options& options) {
  OpContext context;
  context.need_grad = context.is_train = options.is_train == 1;
  if (options.strict_math)
    context.math_mode = options.strict_math == 1 ? MathMode::kStrict : MathMode::kFast;
  context.threads.count = static_cast<int>(options.num_threads.value_or(0));
  context.seed = options.seed;
  return context;
}

CompileOptions CompileOptionsOf(const dnnl_ops_options& options) {
  const OpContext context = ContextOf(options);
  return {context.is_train, context.math_mode, options.optimize != 0, context.threads};
}

void CheckOnlySeedChanges(const dnnl_ops_options& loaded, const dnnl_ops_options& asked) {
  for (const Option& option : kOptions) {
    const std::optional<int64_t> value = asked.*option.field;
    if (!value || option.field == &dnnl_ops_options::seed) continue;
    Require(value == (loaded.*option.field ? loaded.*option.field : option.usual), "the option '",
            option.name, "' is ", *value, ", but the model was not loaded with that");
  }
}

}  // namespace dnnl_ops::c_api

using namespace dnnl_ops;
using namespace dnnl_ops::c_api;

dnnl_ops_status dnnl_ops_options_create(dnnl_ops_options** options) {
  return Guard(__func__, [&] {
    Given(options, "options");
    *options = new dnnl_ops_options;
  });
}

dnnl_ops_status dnnl_ops_options_set(dnnl_ops_options* options, const char* name, int64_t value) {
  return Guard(__func__, [&] {
    const Option& option = FindOption(Given(name, "name"));
    Require(value >= option.least && value <= option.most, "the option '", name, "' must be from ",
            option.least, " to ", option.most, ", not ", value);
    Given(options, "options")->*option.field = value;
  });
}

void dnnl_ops_options_free(dnnl_ops_options* options) { delete options; }
