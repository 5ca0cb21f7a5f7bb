#include "harness/operand.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <new>

namespace dnnl_ops::test {
namespace {

// The dense layout's strides, with gaps left along some axes.
Layout StridedLayout(Random& random, const TShape& shape) {
  const int rank = shape.ndim();
  const TShape order = random.Permutation(rank);
  const bool permuted = random.OneIn(3);
  TShape strides(rank, 0);
  dim_t stride = random.OneIn(4) ? 2 : 1;
  for (int i = rank - 1; i >= 0; --i) {
    const int axis = permuted ? static_cast<int>(order[i]) : i;
    strides[axis] = stride;
    stride = stride * std::max<dim_t>(shape[axis], 1) + random.Pick({0, 0, 1, 5});
  }
  return Layout::Strided(shape, strides);
}

// Another shape with as many elements.
TShape Refactored(Random& random, const TShape& shape) {
  TShape result(static_cast<int>(random.Int(1, 4)), 1);
  for (const dim_t size : shape) {
    const dim_t factor = size % 3 == 0 ? 3 : size % 2 == 0 ? 2 : 1;
    result[static_cast<int>(random.Int(0, result.ndim() - 1))] *= factor;
    result[static_cast<int>(random.Int(0, result.ndim() - 1))] *= size / factor;
  }
  return result;
}

TShape Inverse(const TShape& order) {
  TShape inverse = order;
  for (int axis = 0; axis < order.ndim(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
  return inverse;
}

// What surrounds a view. NaN spoils any result that it leaks into.
double Filler(int dtype) { return IsFloating(dtype) ? NAN : 77; }

}  // namespace

NDArray WrapGuarded(const Layout& layout, int dtype, bool guard_at_end) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = layout.Span() * TypeSize(dtype);
  const size_t usable = (bytes + page - 1) / page * page;
  const size_t mapped = usable + 2 * page;
  void* mapping =
      mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<void> owner(mapping, [mapped](void* start) { munmap(start, mapped); });
  char* first = static_cast<char*>(mapping) + page;
  // qemu refuses an empty range.
  if (usable > 0 && mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return NDArray::Wrap(guard_at_end ? first + usable - bytes : first, layout, dtype, owner);
}

Layout RandomLayout(Random& random, const TShape& shape) {
  const dim_t choice = random.Int(0, 7);
  if (choice < 3 || shape.ndim() < 2) return Layout::Plain(shape);
  if (choice < 6) return Layout::ChannelsLast(shape);
  if (choice == 6) return Layout::Permuted(shape, random.Permutation(shape.ndim()));
  return Layout::Blocked(shape, random.Pick({8, 16}));
}

Operand::Operand(const NDArray& parent, bool wrapped)
    : parent_(parent),
      array_(parent),
      parent_layout_(parent.layout()),
      offsets_(Offsets(parent_layout_)),
      keeps_layout_(wrapped),
      description_(
          Text(wrapped ? "wrapped " : "owned ", TypeName(parent.dtype()), " ", parent_layout_)) {}

Operand Operand::Whole(const NDArray& array) { return Operand(array, false); }

Operand Operand::NewParent(Random& random, const Layout& layout, int dtype) {
  const bool has_gaps = !layout.IsDense() && layout.block() == 1;
  if (!has_gaps && random.OneIn(2)) return Whole(NDArray(layout, dtype));
  Operand operand(WrapGuarded(layout, dtype, !random.OneIn(3)), true);
  if (has_gaps) {
    const WriteAccess access = operand.parent_.Write();
    for (size_t i = 0; i < layout.Span(); ++i) Store(dtype, access.raw(), i, Filler(dtype));
  }
  return operand;
}

void Operand::Narrow(const NDArray& view, const std::vector<dim_t>& positions,
                     const std::string& how) {
  if (positions.size() < offsets_.size()) Write(Values(offsets_.size(), Filler(view.dtype())));
  std::vector<dim_t> offsets = positions;
  for (dim_t& offset : offsets) offset = offsets_[offset];
  offsets_ = std::move(offsets);
  array_ = view;
  keeps_layout_ = true;
  description_ += ", " + how;
}

Operand Operand::Place(Random& random, const TShape& shape, int dtype) {
  const auto parent_of = [&](const TShape& sizes) {
    return NewParent(random, RandomLayout(random, sizes), dtype);
  };
  const int rank = shape.ndim();
  enum : dim_t { kSlice, kAt, kReshape, kTranspose, kStrided, kWhole };
  switch (rank == 0 || !random.OneIn(3) ? dim_t{kWhole} : random.Int(kSlice, kStrided)) {
    case kSlice: {
      const int axis = random.OneIn(2) ? 0 : static_cast<int>(random.Int(0, rank - 1));
      const dim_t begin = random.Int(0, 2);
      TShape sizes = shape;
      sizes[axis] += begin + random.Int(begin == 0, 1);
      Operand operand = parent_of(sizes);
      const TShape strides = PlainStrides(sizes);
      operand.Narrow(operand.parent_.SliceAxis(axis, begin, begin + shape[axis]),
                     Offsets(shape, strides, begin * strides[axis]),
                     Text("axis ", axis, " sliced from ", begin, " to ", begin + shape[axis]));
      return operand;
    }
    case kAt: {
      TShape sizes{2};
      for (const dim_t size : shape) sizes.push_back(size);
      const dim_t index = random.Int(0, 1);
      Operand operand = parent_of(sizes);
      operand.Narrow(operand.parent_.At(index),
                     Offsets(shape, PlainStrides(shape), index * static_cast<dim_t>(shape.Size())),
                     Text("at ", index));
      return operand;
    }
    case kReshape: {
      Operand operand = parent_of(Refactored(random, shape));
      operand.Narrow(operand.parent_.Reshape(shape), Offsets(shape, PlainStrides(shape)),
                     Text("reshaped to ", shape));
      // A reshape to the same shape need not count as a view.
      operand.keeps_layout_ = operand.parent_.shape() != shape;
      return operand;
    }
    case kTranspose: {
      const TShape axes = random.Permutation(rank);
      const TShape sizes = Permute(shape, Inverse(axes));
      Operand operand = parent_of(sizes);
      operand.Narrow(operand.parent_.Transpose(axes),
                     Offsets(shape, Permute(PlainStrides(sizes), axes)),
                     Text("transposed by ", axes));
      return operand;
    }
    case kStrided:
      return NewParent(random, StridedLayout(random, shape), dtype);
    default:
      return parent_of(shape);
  }
}

std::pair<Operand, Operand> Operand::Overlapping(Random& random, const TShape& first,
                                                 const TShape& second, int dtype) {
  const auto first_size = static_cast<dim_t>(first.Size());
  const auto second_size = static_cast<dim_t>(second.Size());
  dim_t shift = random.OneIn(2) ? random.Int(-2, 2) : random.Int(-second_size, first_size);
  shift = std::clamp(shift, 1 - second_size, first_size - 1);
  const dim_t first_start = std::max<dim_t>(-shift, 0);
  const dim_t second_start = first_start + shift;
  const TShape flat{std::max(first_start + first_size, second_start + second_size)};
  const Operand whole = NewParent(random, Layout::Plain(flat), dtype);
  const bool channels_last = random.OneIn(2);

  const auto part = [&](const TShape& shape, dim_t start) {
    TShape order;
    for (int axis = 0; axis < shape.ndim(); ++axis) order.push_back(axis);
    if (channels_last && shape.ndim() > 2) std::rotate(&order[1], &order[2], order.end());
    const Layout layout = Layout::Permuted(shape, order);
    NDArray view = whole.parent_.Slice(start, start + static_cast<dim_t>(shape.Size()));
    // Wrapped twice, the memory has no storage in common, so only addresses tell of the overlap.
    view = whole.keeps_layout_ ? NDArray::Wrap(view.Write().raw(), layout, dtype)
                               : view.Reshape(Permute(shape, order)).Transpose(Inverse(order));
    Operand operand = whole;
    operand.Narrow(view, Offsets(shape, layout.strides(), start),
                   Text(layout, " from element ", start));
    return operand;
  };
  return {part(first, first_start), part(second, second_start)};
}

void Operand::Write(const Values& values) const {
  const WriteAccess access = parent_.Write();
  for (size_t i = 0; i < values.size(); ++i) {
    Store(access.dtype(), access.raw(), offsets_[i], values[i]);
  }
}

Values Operand::Read() const {
  const ReadAccess access = parent_.Read();
  const bool relabelled = access.layout() != parent_layout_ && !keeps_layout_;
  const std::vector<dim_t> moved = relabelled ? Offsets(access.layout()) : std::vector<dim_t>();
  const std::vector<dim_t>& offsets = relabelled ? moved : offsets_;
  Values values(offsets.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = Load(access.dtype(), access.raw(), offsets[i]);
  }
  return values;
}

void Operand::Remember() {
  const ReadAccess access = parent_.Read();
  const auto* bytes = static_cast<const unsigned char*>(access.raw());
  remembered_.assign(bytes, bytes + parent_layout_.Span() * TypeSize(access.dtype()));
  remembered_version_ = array_.version();
}

std::string Operand::CheckUntouched() const {
  const ReadAccess access = parent_.Read();
  if (access.layout() != parent_layout_) return Text("its layout became ", access.layout());
  if (array_.version() != remembered_version_) return "its version changed";
  const auto* bytes = static_cast<const unsigned char*>(access.raw());
  return std::equal(remembered_.begin(), remembered_.end(), bytes) ? "" : "its memory changed";
}

std::string Operand::CheckWritten() const {
  if (!offsets_.empty() && array_.version() <= remembered_version_) {
    return "its version did not rise";
  }
  const ReadAccess access = parent_.Read();
  if (access.layout() != parent_layout_) {
    return keeps_layout_ ? Text("its layout became ", access.layout()) : "";
  }
  if (offsets_.size() == parent_layout_.Span()) return "";

  const size_t width = TypeSize(access.dtype());
  const auto* bytes = static_cast<const unsigned char*>(access.raw());
  std::vector<unsigned char> allowed = remembered_;
  for (const dim_t offset : offsets_) {
    std::memcpy(&allowed[offset * width], bytes + offset * width, width);
  }
  if (std::equal(allowed.begin(), allowed.end(), bytes)) return "";
  const auto stray = std::mismatch(allowed.begin(), allowed.end(), bytes).second - bytes;
  return Text("memory outside it changed, at offset ", stray / width, " of the parent");
}

}  // namespace dnnl_ops::test
