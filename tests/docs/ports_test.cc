// A host wires a backward operator to its forward by names alone, as docs/operators.md describes.
#include <gtest/gtest.h>

#include <set>

#include "reference/forms.h"

namespace dnnl_ops::tools {
namespace {

using NameSet = std::set<std::string>;

bool IsBackward(const std::string& name) { return name.find("_backward") != std::string::npos; }

void FindFaults(const Form& form, NameSet& faults) {
  NameSet available = {"out_grad"};
  NameSet gradients;
  const auto offer = [&](const std::string& name) {
    if (!available.insert(name).second) faults.insert("two arrays are named " + name);
  };
  for (const std::string& input : form.forward.inputs) {
    offer(input);
    gradients.insert(input + "_grad");
  }
  for (const std::string& output : form.forward.outputs) {
    offer(output);
    offer(output + "_grad");
  }
  if (!form.backward) return;
  for (const std::string& input : form.backward->inputs) {
    if (available.erase(input) == 0) faults.insert("nothing supplies the backward input " + input);
  }
  for (const std::string& output : form.backward->outputs) {
    if (gradients.erase(output) == 0) faults.insert(output + " is the gradient of no input");
  }
}

TEST(Ports, BackwardArraysAreNamedAfterForwardOnes) {
  for (const std::string& name : ListOperators()) {
    if (IsBackward(name)) continue;
    const std::vector<Form> forms = FormsOf(name);
    EXPECT_EQ(forms[0].backward.has_value(), !BackwardOf(name).empty())
        << "the backward operator refuses the attributes of " << name;
    NameSet faults;
    for (const Form& form : forms) FindFaults(form, faults);
    EXPECT_EQ(faults, NameSet()) << name;
  }
}

TEST(Ports, EveryBackwardOperatorIsFoundFromAForwardName) {
  NameSet found;
  for (const std::string& name : ListOperators()) found.insert(BackwardOf(name));
  for (const std::string& name : ListOperators()) {
    EXPECT_EQ(found.count(name) > 0, IsBackward(name)) << name;
  }
}

}  // namespace
}  // namespace dnnl_ops::tools
