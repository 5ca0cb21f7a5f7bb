// Plans one schedule, again and again.
#pragma once

#include <map>
#include <vector>

#include "graph/plan/plan.h"

namespace dnnl_ops::graph {

// Null for an array that only operators can read: a blocked one, or a view that no strides
// describe.
const Layout* StridedLayoutOf(const NDArray& array);

class Planner {
 public:
  // The schedule must outlive it.
  explicit Planner(const Schedule& schedule);

  // `sizes` is what the schedule's table gives for these inputs. `lengthened` has, for each of
  // them, null or the array that its extension is to be.
  void MakePlan(const std::vector<NDArray>& inputs, const std::vector<const NDArray*>& lengthened,
                const dim_t* sizes);
  const Plan& plan() const { return plan_; }

 private:
  enum Order { kPlain, kChannelsLast };

  struct ShapeState {
    TShape shape;
    // Its dense layout in each order, and the latest other one.
    int dense[2];
    int other;
  };
  struct ArrayState {
    int place;
    int reordered[2];
    // Whether it is an input whose memory only operators can read.
    bool is_opaque;
  };
  // What a view gave on the layout that it met last.
  struct ViewState {
    int input_layout;
    // Into view_results_, or kNone if no strides describe it.
    int first_result;
  };
  struct ViewResult {
    int layout;
    dim_t offset;
  };

  int LayoutIn(Order order, int array);
  int Intern(const Layout& layout, int array);
  const NodeAttrs& AttrsOf(int task);
  int ConstantPlace(int array, const NDArray& constant, int layout);
  int PlaceOf(int array);
  int PlaceIn(int array, Order order);
  bool AddViews(int task, int input_place);
  bool AddViews(int task);
  Order InheritedOrder(const Schedule::Task& task);
  int InputPlace(int array, LayoutRule rule, Order order, bool is_image);
  int CacheOf(int array) const;
  bool AddAppends(int task);
  void AddStep(int task);

  const Schedule& schedule_;
  Plan plan_;
  const dim_t* sizes_ = nullptr;
  std::vector<ShapeState> shapes_;
  std::vector<ArrayState> arrays_;
  std::vector<ViewState> views_;
  std::vector<ViewResult> view_results_;
  std::vector<Step> spare_steps_;
  std::vector<dim_t> numbers_;
  StridedViews new_views_;
  // These two last from plan to plan.
  std::vector<std::optional<ChangingAttrs>> computed_attrs_;
  std::map<std::pair<int, Order>, ConstantArray> reordered_constants_;
};

}  // namespace dnnl_ops::graph
