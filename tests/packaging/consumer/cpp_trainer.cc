#include <gradwell/client.h>

#include <iostream>

int main() try {
  const gradwell::Client client = gradwell::Client::Connect();
  const gradwell::Tensor w = client.OpenTensor("w", std::vector<float>(2), gradwell::SGD{.lr = 2});
  const std::vector<float> gradient = {1, -1};
  client.PushAsync({{w, gradient}}).Wait();
  std::cout << gradwell::DTypeName(w.dtype()) << ' ' << w.Pull()[1] << '\n';
  w.Push(std::vector<float>(3));
} catch (const gradwell::InvalidArgument& error) {
  std::cout << error.what() << '\n';
}
