// Trains a small residual network on Fashion-MNIST. network.cc builds its graphs.
#include <CLI/CLI.hpp>
#include <iostream>

#include "trainer.h"

int main(int argc, char** argv) try {
  // Where Debian's dataset-fashion-mnist puts it.
  std::string folder = "/usr/share/datasets/fashion-mnist";
  train::Settings settings;
  CLI::App app("Trains a small residual network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", folder, "A folder with the four IDX files, gzipped or not");
  app.add_option("--epochs", settings.epochs, "Passes over the training images")
      ->check(CLI::Range(1, 10000));
  app.add_option("--batch", settings.batch, "Images in each step")->check(CLI::Range(1, 4096));
  app.add_option("--seed", settings.seed, "For the first weights and the order of the images");
  CLI11_PARSE(app, argc, argv);
  train::TrainAndTest(train::ReadDataset(folder), settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "dnnl_ops_train: " << error.what() << '\n';
  return 1;
}
