#include "ptx/module.h"

using std::string;

PtxModule::PtxModule(const char* text, int device) : tokens(tokenize(text)), device(device) {
  for (Reader in{tokens}; !in.peek().empty();) {
    const string word = in.peek();
    if (word == ".entry" || word == ".func") {
      in.take();
      read_function(in);
    } else if (word == ".global" || word == ".const" || word == ".shared") {
      Declaration variable = in.declaration();
      if (in.accept("=")) variable.initializer = in.at;
      in.skip_statement();
      variables[variable.name] = variable;
    } else if (word == ".section") {
      in.skip_block();
    } else {
      in.take();
    }
  }
}

void PtxModule::read_function(Reader& in) {
  const auto declarations = [&] { return in.list([&] { return in.declaration(); }); };
  Function function;
  function.results = declarations();
  const string name = in.take();
  function.parameters = declarations();
  while (in.peek() != "{") {
    const string word = in.take();
    if (word == ";") return;  // This only declares the function.
    if (word != ".maxntid") continue;
    for (function.most_threads = in.number(); in.accept(",");) function.most_threads *= in.number();
  }
  function.body = in.at;
  in.skip_block();
  functions[name] = function;
}

Allocation PtxModule::variable(const string& name) {
  require(variables.contains(name), cudaErrorSymbolNotFound, "the module has no such variable");
  Declaration& found = variables[name];
  if (!found.address) {
    found.address = allocate(std::max(found.size, 1u), device, cudaMemoryTypeDevice);
    u8* data = (u8*)memset(allocation_at(found.address)->data, 0, found.size);
    for (Reader in{tokens, found.initializer}; found.initializer && in.peek() != ";";) {
      if (!in.at_number() && !variables.contains(in.peek())) {
        in.take();
        continue;
      }
      const u64 value = in.at_number() ? in.number(found.type) : variable(in.take()).start;
      data = (u8*)mempcpy(data, &value, type_size(found.type));
    }
  }
  return *allocation_at(found.address);
}

const Kernel& PtxModule::kernel(const string& name) {
  if (kernels.contains(name)) return kernels[name];
  require(functions.contains(name), cudaErrorSymbolNotFound, "the module has no such kernel");
  Kernel made{.name = name, .device = device, .most_threads = functions[name].most_threads};
  translate(*this, functions[name], made);
  require(made.shared_bytes <= 48 << 10, cudaErrorInvalidPtx, "more than 48 KiB of static shared memory");
  require(made.parameter_bytes <= 32764, cudaErrorInvalidPtx, "more than 32764 bytes of parameters");
  made.most_dynamic_shared = (48 << 10) - made.shared_bytes;
  return kernels[name] = std::move(made);
}

Module* load_module(const char* ptx, int device) {
  require(strstr(ptx, ".version"), cudaErrorNoKernelImageForDevice, "only PTX can be loaded");
  return new PtxModule(ptx, device);
}
