#include "programs.hpp"

int main(int argc, char** argv) { return example::extract_features(argc, argv); }
