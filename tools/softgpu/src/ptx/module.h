// The functions and variables of one PTX text.
#pragma once

#include <map>

#include "ptx/reader.h"

struct Function {
  std::vector<Declaration> results, parameters;
  size_t body = 0;  // This is the number of its first token.
  u32 most_threads = 1024;
};

struct PtxModule : Module {
  std::vector<Token> tokens;
  int device;
  std::map<std::string, Function> functions;
  std::map<std::string, Declaration> variables;
  std::map<std::string, Kernel> kernels;  // Each is translated when it is first asked for.

  PtxModule(const char* text, int device);
  const Kernel& kernel(const std::string& name) override;
  Allocation variable(const std::string& name) override;

 private:
  void read_function(Reader&);
};

// Fills in the code, the constants and the sizes of `kernel`.
void translate(PtxModule&, const Function& entry, Kernel& kernel);
