#include "norm_case.h"

#include <algorithm>
#include <cmath>

namespace dnnl_ops::test {
namespace {

Broadcast Select(const TShape& data, int first, int last, bool inside, const TShape& shape) {
  TShape strides = data;
  dim_t stride = 1;
  for (int axis = data.ndim() - 1; axis >= 0; --axis) {
    const bool varies = (axis >= first && axis < last) == inside;
    strides[axis] = varies ? stride : 0;
    if (varies) stride *= data[axis];
  }
  return {shape, Offsets(data, strides)};
}

class Reference {
 public:
  Reference(const Norm& norm, NormData data, Random& random)
      : norm_(norm),
        random_(random),
        narrow_(TypeSize(random.dtype()) == 2),
        x_(random.Normal(norm.shape, 1,
                         data == NormData::kFarFromZero ? random.Pick({1000, -300, 3}) : 0)),
        gamma_(Parameter(random.Normal(norm.parameter.shape))),
        beta_(Parameter(random.Normal(norm.parameter.shape))),
        moving_mean_(Parameter(random.Normal(norm.parameter.shape))),
        moving_var_(Parameter(random.Normal(norm.parameter.shape))),
        mean_(norm.statistic.shape, 0.0),
        variance_(mean_),
        count_(mean_.size() > 0 ? x_.size() / mean_.size() : 0) {
    if (data == NormData::kNonFinite) random.Poison(&x_);
    for (double& value : moving_var_.values) value = RoundTo(random.dtype(), value * value + 0.25);
    if (norm.uses_moving) {
      mean_.values = moving_mean_.values;
      variance_.values = moving_var_.values;
      return;
    }
    if (norm.centred) mean_.values = Averages([&](dim_t at) { return x_[at]; });
    variance_.values = Averages([&](dim_t at) { return std::pow(x_[at] - mean_[Group(at)], 2); });
  }

  Call Forward() const {
    Tensor y = x_;
    // Rounding the mean to the type moves y by this many roundings. Subtracting the squared mean
    // from the mean square would cost the square of it.
    double conditioning = 1;
    for (dim_t at = 0; at < x_.size(); ++at) {
      const double deviation = std::sqrt(variance_[Group(at)] + norm_.eps);
      y[at] = (x_[at] - mean_[Group(at)]) / deviation * Gamma(at) +
              (norm_.has_beta ? beta_[norm_.parameter.positions[at]] : 0);
      conditioning = std::max(conditioning, std::abs(mean_[Group(at)]) / deviation);
    }
    const dim_t terms = std::max<dim_t>(norm_.uses_moving ? 1 : count_, 1);
    Call call = {norm_.op, norm_.attributes, norm_.forward, {}, {{y, terms, conditioning}}};
    if (norm_.centred) call.outputs.push_back({Statistic(mean_), terms, 1});
    call.outputs.push_back({Statistic(Spread()), terms});
    Supply({"data", "gamma", "beta", "moving_mean", "moving_var"}, {}, &call);
    if (norm_.update_in_forward) ExpectUpdate(mean_, variance_, &call);
    return call;
  }

  // From the statistics as they are stored.
  Call Backward() const {
    const Tensor dy = random_.Normal(norm_.shape);
    const Tensor saved_mean = Rounded(Statistic(mean_));
    const Tensor spread = Rounded(Statistic(Spread()));
    const Tensor& mean = norm_.uses_moving ? mean_ : saved_mean;
    Tensor deviation = spread;
    Tensor variance = spread;
    for (dim_t i = 0; i < spread.size(); ++i) {
      if (norm_.saved == Saved::kInverse) deviation[i] = 1 / spread[i];
      if (norm_.saved == Saved::kVariance) deviation[i] = std::sqrt(spread[i] + norm_.eps);
      if (norm_.uses_moving) deviation[i] = std::sqrt(variance_[i] + norm_.eps);
      variance[i] = std::max(deviation[i] * deviation[i] - norm_.eps, 0.0);
    }
    const auto normal = [&](dim_t at) { return (x_[at] - mean[Group(at)]) / deviation[Group(at)]; };
    const auto scaled = [&](dim_t at) { return dy[at] * Gamma(at) / deviation[Group(at)]; };
    const Values average = Averages(scaled);
    const Values correlation = Averages([&](dim_t at) { return scaled(at) * normal(at); });

    Tensor dx = x_;
    Tensor dgamma = Parameter(Tensor(gamma_.shape, 0.0));
    Tensor dbeta = dgamma;
    double largest = 0;
    double squares = 0;
    for (dim_t at = 0; at < x_.size(); ++at) {
      dx[at] = scaled(at);
      largest = std::max(largest, std::abs(dx[at]));
      squares += normal(at) * normal(at) / static_cast<double>(gamma_.size());
      if (!norm_.uses_moving) {
        dx[at] -= (norm_.centred ? average[Group(at)] : 0) + normal(at) * correlation[Group(at)];
      }
      if (!norm_.fix_gamma) dgamma[norm_.parameter.positions[at]] += dy[at] * normal(at);
      dbeta[norm_.parameter.positions[at]] += dy[at];
    }
    const dim_t terms = x_.size() / gamma_.size();
    Call call = {"_backward_" + norm_.op,
                 norm_.attributes,
                 norm_.backward,
                 {},
                 {{dx, std::max<dim_t>(count_, 1), largest}}};
    if (norm_.has_gamma) {
      call.outputs.push_back({dgamma, terms, std::sqrt(std::max<double>(squares, terms))});
    }
    if (norm_.has_beta) call.outputs.push_back(SumOfProducts(dbeta, terms));
    Supply(norm_.backward_inputs, {{"out_grad", dy}, {"mean", saved_mean}, {"spread", spread}},
           &call);
    if (!norm_.update_in_forward) ExpectUpdate(mean, variance, &call);
    return call;
  }

 private:
  dim_t Group(dim_t at) const { return norm_.statistic.positions[at]; }
  double Gamma(dim_t at) const {
    return norm_.has_gamma && !norm_.fix_gamma ? gamma_[norm_.parameter.positions[at]] : 1;
  }

  template <typename Term>
  Values Averages(const Term& term) const {
    std::vector<long double> sums(mean_.size(), 0);
    for (dim_t at = 0; at < x_.size(); ++at) sums[Group(at)] += term(at);
    for (long double& sum : sums) sum /= std::max<dim_t>(count_, 1);
    return {sums.begin(), sums.end()};
  }

  Tensor Spread() const {
    Tensor spread = variance_;
    if (norm_.saved == Saved::kVariance || (count_ == 0 && !norm_.uses_moving)) return spread;
    const double power = norm_.saved == Saved::kInverse ? -0.5 : 0.5;
    for (double& value : spread.values) value = std::pow(value + norm_.eps, power);
    return spread;
  }

  Tensor Typed(Tensor tensor, bool float32) const {
    if (narrow_ && float32) tensor.dtype = kFloat32;
    return tensor;
  }
  Tensor Parameter(const Tensor& tensor) const { return Typed(tensor, norm_.float32_parameters); }
  Tensor Statistic(const Tensor& tensor) const { return Typed(tensor, norm_.float32_statistics); }
  Tensor Rounded(Tensor tensor) const {
    const int dtype = tensor.dtype == kCaseType ? random_.dtype() : tensor.dtype;
    for (double& value : tensor.values) value = RoundTo(dtype, value);
    return tensor;
  }

  void Supply(const std::vector<std::string>& names, std::map<std::string, Tensor> arrays,
              Call* call) const {
    arrays["data"] = x_;
    if (norm_.has_gamma) arrays["gamma"] = gamma_;
    if (norm_.has_beta) arrays["beta"] = beta_;
    if (norm_.has_moving)
      arrays.insert({{"moving_mean", moving_mean_}, {"moving_var", moving_var_}});
    for (const std::string& name : names) {
      if (arrays.count(name) > 0) call->inputs.push_back(arrays[name]);
    }
    call->is_train = norm_.is_train;
  }

  void ExpectUpdate(const Tensor& mean, const Tensor& variance, Call* call) const {
    if (!norm_.has_moving || norm_.uses_moving || count_ == 0) return;
    const auto count = static_cast<double>(count_);
    const auto blend = [&](Tensor moving, const Tensor& batch, double factor) {
      for (dim_t i = 0; i < moving.size(); ++i) {
        moving[i] = moving[i] * norm_.momentum + batch[i] * factor * (1 - norm_.momentum);
      }
      return Expected{moving, count_, 1};
    };
    call->modified[call->inputs.size() - 2] = blend(moving_mean_, mean, 1);
    call->modified[call->inputs.size() - 1] =
        blend(moving_var_, variance, norm_.unbiased ? count / (count - 1) : 1);
  }

  const Norm& norm_;
  Random& random_;
  bool narrow_;
  Tensor x_, gamma_, beta_, moving_mean_, moving_var_, mean_, variance_;
  // How many elements share a statistic.
  dim_t count_;
};

}  // namespace

Broadcast Along(const TShape& data, int first, int last, const TShape& shape) {
  return Select(data, first, last, true, shape);
}

Broadcast Across(const TShape& data, int first, int last, const TShape& shape) {
  return Select(data, first, last, false, shape);
}

Case MakeNormCase(const Norm& norm, NormData data, Random& random) {
  const Reference reference(norm, data, random);
  if (data == NormData::kNonFinite) return {reference.Forward()};
  return {reference.Forward(), reference.Backward(), data == NormData::kCentred};
}

}  // namespace dnnl_ops::test
