#include "programs.hpp"

int main(int argc, char** argv) { return example::forced_aligner(argc, argv); }
