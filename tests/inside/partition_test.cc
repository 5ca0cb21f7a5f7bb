// The partitioner is a pure function, so these tests need no threads.
#include "runtime/partition.h"

#include <vector>

#include "harness/suite.h"

namespace dnnl_ops::test {
namespace {

Work DrawWork(Random& random) {
  const auto cost = [&](dim_t most) { return static_cast<double>(random.Int(0, 4 * most)) / 4; };
  return {random.Pick<dim_t>({1, 1, 1, 2, 12, random.Size(70)}),
          random.Size(200),
          random.Size(40),
          random.Pick<dim_t>({100'000, 1'000'000'000}),
          cost(2),
          cost(16),
          cost(1) / 8,
          random.Pick<dim_t>({1, 4})};
}

// The cells of the busiest worker, if nobody takes over another's shares.
int64_t MostCells(const Work& work, const Partition& partition) {
  int64_t most = 0;
  for (int64_t worker = 0; worker < partition.workers; ++worker) {
    int64_t cells = 0;
    const int64_t first = worker * partition.shares_per_worker;
    partition.ForEachStrip(
        work, {first, first + partition.shares_per_worker},
        [&](int64_t, Range rows, Range columns) { cells += rows.size() * columns.size(); });
    EXPECT_GT(cells, 0) << partition.Describe(work);
    most = Max(most, cells);
  }
  return most;
}

TEST(Partition, CoversEachCellOnce) {
  for (const int number : CaseNumbers(200)) {
    Random random(CaseSeed(number));
    const Work work = DrawWork(random);
    const auto workers = static_cast<int>(random.Size(130));
    const Partition partition = Divide(work, workers);
    ASSERT_LE(partition.workers, workers);
    MostCells(work, partition);
    std::vector<int> visits(work.batches * work.rows * work.columns);
    for (int64_t share = 0; share < partition.workers * partition.shares_per_worker; ++share) {
      partition.ForEachStrip(
          work, {share, share + 1}, [&](int64_t batch, Range rows, Range columns) {
            for (int64_t row = rows.begin; row < rows.end; ++row) {
              for (int64_t column = columns.begin; column < columns.end; ++column) {
                ++visits.at((batch * work.rows + row) * work.columns + column);
              }
            }
          });
    }
    ASSERT_EQ(visits, std::vector<int>(visits.size(), 1)) << partition.Describe(work);
  }
}

TEST(Partition, MoreWorkersNeverCostMore) {
  for (const int number : CaseNumbers(200)) {
    Random random(CaseSeed(number));
    const Work work = DrawWork(random);
    double least = Divide(work, 1).cost;
    for (int workers = 2; workers <= 128; ++workers) {
      const Partition partition = Divide(work, workers);
      ASSERT_LE(partition.cost, least) << workers << ": " << partition.Describe(work);
      least = partition.cost;
    }
  }
}

TEST(Partition, CutsBothWaysWhereBothCost) {
  const Work square{1, 64, 64, 1'000'000'000, 1, 1};
  const Partition partition = Divide(square, 16);
  EXPECT_EQ(partition.strips, 4);
  EXPECT_EQ(MostCells(square, partition), 16 * 16);
}

TEST(Partition, UsesAPrimeNumberOfWorkersOrLeavesSomeIdle) {
  const Work large{1, 1024, 192, 1'000'000'000, 0.5, 4};
  EXPECT_LE(MostCells(large, Divide(large, 53)), 1024 * 192 / 51);
  EXPECT_EQ(Divide({1, 7, 1, 1'000'000'000}, 6).workers, 4);
}

// BERT's products at 128 tokens, and ResNet's last, in the panels of AVX2 and of AVX-512.
TEST(Partition, SpreadsCommonProductsOver64Workers) {
  for (const int64_t width : {16, 64}) {
    for (const Range shape :
         {Range{128, 768}, Range{128, 3072}, Range{49, 2048}, Range{196, 256}}) {
      const Work work{
          1, shape.begin, shape.end / width, 1'000'000'000, 8 / static_cast<double>(width), 4, 0,
          4};
      EXPECT_GE(work.rows * work.columns, 55 * MostCells(work, Divide(work, 64)))
          << Divide(work, 64).Describe(work);
    }
  }
}

}  // namespace
}  // namespace dnnl_ops::test
