// The C++ contender of python_client.py, which creates the parameters. Each line of input names a
// workload and a number of iterations, and is answered by a line of their times in seconds.
#include <algorithm>
#include <iostream>
#include <random>

#include "base/clock.h"
#include "gradwell/client.h"

int main() try {
  using namespace gradwell;
  constexpr size_t kBatchRows = 16384;
  const Client client = Client::Connect();
  const Tensor tensor = client.GetTensor("dense");
  const Table table = client.GetTable("sparse");
  std::vector<int64_t> ids = table.ListIds();
  std::shuffle(ids.begin(), ids.end(), std::mt19937(1));
  const std::vector<float> gradient(tensor.size(), 0.001F);
  const std::vector<float> row_gradients(kBatchRows * table.dim(), 0.001F);
  std::vector<float> weights(gradient.size());
  std::vector<float> rows(row_gradients.size());

  std::string workload;
  for (size_t count = 0, next = 0; std::cin >> workload >> count; std::cout << std::endl) {
    for (size_t i = 0; i < count; ++i) {
      const Clock::time_point start = Clock::now();
      if (workload == "dense") {
        tensor.PushPull(gradient, weights);
      } else {
        next = (next + 1) % (ids.size() / kBatchRows);
        const auto batch = std::span(ids).subspan(next * kBatchRows, kBatchRows);
        table.Pull(batch, rows);
        table.Push(batch, row_gradients);
      }
      std::cout << Since(start).count() << ' ';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
