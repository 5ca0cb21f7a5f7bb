// The operators that hosts have registered. They are never freed, since attributes and graphs point
// to them.
#include <map>
#include <stdexcept>

#include "base/error.h"
#include "base/lasting.h"
#include "operator/host/host_op.h"
#include "operator/lookup.h"
#include "runtime/lock.h"

namespace dnnl_ops {
namespace {

using Table = std::map<std::string, std::unique_ptr<const HostOp>>;

// Guarded by LockName::kSettings.
Table& HostOps() {
  return Lasting([] { return std::make_unique<Table>(); });
}

// False if one of the names is taken.
bool AddAll(Table& added) {
  Table& table = HostOps();
  const std::lock_guard lock(LibraryMutex(LockName::kSettings));
  for (const auto& [name, op] : added) {
    if (table.count(name) > 0) return false;
  }
  table.merge(added);
  return true;
}

}  // namespace

void RegisterOperator(HostOperator op) {
  const auto described = std::make_shared<const HostOperator>(std::move(op));
  try {
    Table added;
    for (const bool is_backward : {false, true}) {
      if (is_backward && !described->backward) continue;
      auto direction = std::make_unique<const HostOp>(described, is_backward);
      const std::string name = direction->name;
      added.emplace(name, std::move(direction));
    }
    Require(described->name.rfind("_backward_", 0) != 0,
            "names that begin with _backward_ are kept for gradients");
    Require(!HasOperator(described->name) && !HasOperator("_backward_" + described->name) &&
                AddAll(added),
            "an operator has that name already");
  } catch (const std::runtime_error& error) {
    Fail("cannot register the operator '", described->name, "': ", error.what());
  }
}

const Op* FindHostOperator(const std::string& name) {
  const Table& table = HostOps();
  const std::lock_guard lock(LibraryMutex(LockName::kSettings));
  const auto found = table.find(name);
  return found != table.end() ? found->second.get() : nullptr;
}

std::vector<std::string> ListHostOperators() {
  const Table& table = HostOps();
  std::vector<std::string> names;
  const std::lock_guard lock(LibraryMutex(LockName::kSettings));
  for (const auto& [name, op] : table) names.push_back(name);
  return names;
}

}  // namespace dnnl_ops
