#include "operator/indexing/selections.h"

#include <algorithm>
#include <atomic>

#include "base/axes.h"
#include "base/error.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/indices.h"
#include "operator/indexing/shapes.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

void Append(TShape& shape, const TShape& from, int begin, int end) {
  for (int axis = begin; axis < end; ++axis) shape.push_back(from[axis]);
}

dim_t Product(const TShape& shape, int begin, int end) {
  return static_cast<dim_t>(shape.ProdShape(begin, end));
}

void DeclareAxisAndMode(Fields& fields, int& axis, int& mode) {
  fields.Optional("axis", axis, "The axis that the indices are on.");
  DeclareIndexMode(fields, mode);
}

int64_t* IndicesOnAxis(Call& call, int mode, dim_t size) {
  int64_t* indices = ReadIndices(call, 1);
  ResolveIndices(call, mode, size, indices, call.Size(1));
  return indices;
}

// Turns the indices from `next` on into plain positions in the data, and returns their end.
int64_t* Locate(const TShape& shape, const TShape& strides, int axis, int level, int64_t offset,
                int64_t* next) {
  const int64_t step = level == axis ? 0 : strides[level];
  const int64_t size = shape[level];
  if (level + 1 < shape.ndim()) {
    for (int64_t i = 0; i < size; ++i)
      next = Locate(shape, strides, axis, level + 1, offset + i * step, next);
    return next;
  }
  const int64_t index_step = strides[axis];
  for (int64_t i = 0; i < size; ++i) next[i] = offset + i * step + next[i] * index_step;
  return next + size;
}

int TupleAxis(const GatherNDParam& param, const TShape& indices) {
  return param.tuples_last ? indices.ndim() - 1 : 0;
}

}  // namespace

void LocateAlongAxis(const AxisShape& table, int64_t count, int64_t* indices) {
  if (table.inner == 1) {
    Locate({table.outer, count}, {table.axis, 1}, 1, 0, 0, indices);
  } else {
    Locate({table.outer, count, table.inner}, {table.axis * table.inner, table.inner, 1}, 1, 0, 0,
           indices);
  }
}

void Take::Declare(Fields& fields, Param& param) {
  DeclareAxisAndMode(fields, param.axis, param.mode);
}

void Take::Check(const Param& param) { CheckIndexMode(param.mode); }

TShape Take::Shape(const Param& param, const TShape& data, const TShape& indices) {
  const int axis = CheckedAxis(param.axis, data);
  TShape shape(data.begin(), data.begin() + axis);
  Append(shape, indices, 0, indices.ndim());
  Append(shape, data, axis + 1, data.ndim());
  return shape;
}

Selection Take::Select(Call& call, const Param& param, const TShape& data) {
  const int axis = CheckedAxis(param.axis, data);
  const int64_t* indices = IndicesOnAxis(call, param.mode, data[axis]);
  const Form form = call.Shape(1).ndim() == 1 ? PlainOrChannelsLast(call) : Form::Plain();
  return {{form.RowsAlong(data, axis), indices, call.Size(1)}, form};
}

void Pick::Declare(Fields& fields, Param& param) {
  DeclareAxisAndMode(fields, param.axis, param.mode);
  fields.Optional("keepdims", param.keepdims,
                  "The axis stays, with size 1. That of a vector always does.");
}

void Pick::Check(const Param& param) { CheckIndexMode(param.mode); }

TShape Pick::Shape(const Param& param, const TShape& data, const TShape& indices) {
  const AlongAxis along(data, param.axis);
  const TShape kept = along.Resized(1);
  const TShape dropped = WithoutAxis(data, along.axis);
  Require(indices == kept || indices == dropped, "index has shape ", indices, ", but must have ",
          dropped, " or ", kept, " for axis ", along.axis, " of data ", data);
  return param.keepdims || data.ndim() == 1 ? kept : dropped;
}

Selection Pick::Select(Call& call, const Param& param, const TShape& data) {
  const AxisShape table = Form::Plain().RowsAlong(data, CheckedAxis(param.axis, data));
  int64_t* indices = IndicesOnAxis(call, param.mode, table.axis);
  LocateAlongAxis(table, 1, indices);
  return {{{1, table.size(), 1}, indices, call.Size(1)}};
}

void GatherElements::Declare(Fields& fields, Param& param) {
  DeclareAxisAndMode(fields, param.axis, param.mode);
}

void GatherElements::Check(const Param& param) { CheckIndexMode(param.mode); }

TShape GatherElements::Shape(const Param& param, const TShape& data, const TShape& indices) {
  const int axis = CheckedAxis(param.axis, data);
  bool fits = indices.ndim() == data.ndim();
  for (int i = 0; fits && i < data.ndim(); ++i) fits = i == axis || indices[i] <= data[i];
  Require(fits, "indices ", indices, " must have the rank of data ", data,
          ", and may be larger only along axis ", axis);
  return indices;
}

Selection GatherElements::Select(Call& call, const Param& param, const TShape& data) {
  const int axis = CheckedAxis(param.axis, data);
  int64_t* indices = IndicesOnAxis(call, param.mode, data[axis]);
  Locate(call.Shape(1), Layout::Plain(data).strides(), axis, 0, 0, indices);
  return {{{1, Product(data, 0, data.ndim()), 1}, indices, call.Size(1)}};
}

void GatherND::Declare(Fields& fields, Param& param) {
  fields.Optional("tuples_last", param.tuples_last,
                  "The tuples lie along the last axis of indices, not the first.");
  fields.Optional(
      "batch_dims", param.batch_dims,
      "So many leading axes of the data go with those of Y, and the tuples index the next.");
}

void GatherND::Check(const Param& param) {
  Require(param.batch_dims >= 0, "batch_dims must not be negative, but is ", param.batch_dims);
}

TShape GatherND::Shape(const Param& param, const TShape& data, const TShape& indices) {
  const int batch_dims = param.batch_dims;
  Require(indices.ndim() > batch_dims, "indices ", indices,
          " must have more than batch_dims=", batch_dims, " axes");
  const dim_t length = indices[TupleAxis(param, indices)];
  Require(length >= 1 && length <= data.ndim() - batch_dims, "indices ", indices, " has tuples of ",
          length, ", but data ", data, " takes 1 to ", data.ndim() - batch_dims);
  TShape shape = WithoutAxis(indices, TupleAxis(param, indices));
  Require(std::equal(data.begin(), data.begin() + batch_dims, shape.begin()), "data ", data,
          " and indices ", indices, " must agree in batch_dims=", batch_dims, " axes");
  Append(shape, data, batch_dims + static_cast<int>(length), data.ndim());
  return shape;
}

Selection GatherND::Select(Call& call, const Param& param, const TShape& data) {
  const auto length = static_cast<int>(call.Shape(1)[TupleAxis(param, call.Shape(1))]);
  const int64_t count = call.Size(1) / length;
  const int64_t per_batch = count / Product(data, 0, param.batch_dims);
  // Exporters spell an assignment to a slice as a tuple for each element, so the indices may be
  // larger than the data. They are read where they lie, once.
  const int64_t* tuples = call.Type(1) == kInt64
                              ? static_cast<const int64_t*>(call.Read(1, Form::Plain()))
                              : ReadIndices(call, 1);
  const int64_t tuple_stride = param.tuples_last ? length : 1;
  const int64_t place_stride = param.tuples_last ? 1 : count;
  const dim_t* sizes = data.begin() + param.batch_dims;
  auto* rows = call.scratch().Take<int64_t>(count);
  const auto locate = [=](int64_t batch, int64_t j) {
    int64_t row = batch;
    for (int place = 0; place < length; ++place) {
      int64_t index = tuples[j * tuple_stride + place * place_stride];
      if (index < 0) index += sizes[place];
      if (index < 0 || index >= sizes[place]) return int64_t{-1};
      row = row * sizes[place] + index;
    }
    return row;
  };
  std::atomic<bool> strays = false;
  ParallelFor(count, 2 * call.Size(1), [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, per_batch, [&](int64_t batch, Range part) {
      int64_t signs = 0;
      for (int64_t j = batch * per_batch + part.begin, last = j + part.size(); j < last; ++j)
        signs |= rows[j] = locate(batch, j);
      if (signs < 0) strays = true;
    });
  });
  // The caller reports the first faulty tuple, so that the error does not depend on the threads.
  for (int place = 0; strays && place < length; ++place) {
    const int64_t faulty = std::find(rows, rows + count, -1) - rows;
    int64_t index = tuples[faulty * tuple_stride + place * place_stride];
    ResolveIndices(call, index_enum::kFromEnd, sizes[place], &index, 1);
  }
  const int indexed = param.batch_dims + length;
  return {{{1, Product(data, 0, indexed), Product(data, indexed, data.ndim())}, rows, count}};
}

}  // namespace dnnl_ops
