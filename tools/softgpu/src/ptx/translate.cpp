// From a PTX function to a Kernel. Calls are inlined, so there is no recursion and no function pointer.

#include "ptx/module.h"

namespace {

using std::string;

constexpr int DEEPEST_CALL = 16;

// Makes room in a space that has `used` bytes, and returns the offset of that room.
u32 place(u32& used, u32 size, u32 alignment) {
  used = (used + alignment - 1) / alignment * alignment + size;
  return used - size;
}

class Translator {
  struct Symbol {
    int operand;
    Space space = GENERIC;  // A variable has a space, and its operand is its address.
  };
  // A branch whose label may not have been seen yet.
  struct Jump {
    size_t instruction, target;
    string label;
  };
  struct Scope {
    std::map<string, Symbol> symbols;
    std::map<string, int> labels;
    std::map<string, std::vector<string>> tables;
    std::vector<Jump> jumps;
  };
  using Scopes = std::vector<Scope>;  // These are the open braces of one function.

  PtxModule& module;
  Kernel& kernel;
  std::map<u64, int> constants;
  std::map<string, Symbol> everywhere;  // Special registers, and the module's variables.
  int dynamic_shared;  // This constant is the address of dynamic shared memory, which follows all the rest.
  int depth = 0;

  int new_constant(u64 value) {
    kernel.constants.emplace_back().fill(value);
    return ~(int)(kernel.constants.size() - 1);
  }
  int constant(u64 value) {
    return constants.contains(value) ? constants[value] : constants[value] = new_constant(value);
  }

  Symbol shared(const Declaration& variable) {
    return {variable.size ? constant(place(kernel.shared_bytes, variable.size, variable.alignment)) : dynamic_shared,
            SHARED};
  }

  Symbol symbol(Reader& in, Scopes& scopes) {
    const string& name = in.take();
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
      if (auto found = scope->symbols.find(name); found != scope->symbols.end()) return found->second;
    if (everywhere.contains(name)) return everywhere[name];
    if (auto found = module.variables.find(name); found != module.variables.end())
      return everywhere[name] = found->second.space == SHARED ? shared(found->second)
                                                              : Symbol{constant(module.variable(name).start), GLOBAL};
    in.fail("unknown name " + name);
  }

  void declare_registers(Reader& in, Scope& scope) {
    while (in.peek()[0] == '.') in.take();
    for (; !in.accept(";"); in.accept(",")) {
      const string name = in.take();
      if (!in.accept("<")) {
        scope.symbols[name] = {kernel.registers++};
        continue;
      }
      for (u64 i = 0, count = in.number(); i < count; i++)
        scope.symbols[name + std::to_string(i)] = {kernel.registers++};
      in.expect(">");
    }
  }

  void emit(const string& opcode, std::initializer_list<int> operands) {
    Instruction& made = kernel.code.emplace_back();
    for (int operand : operands) made.operand[made.operands++] = operand;
    decode(Opcode(opcode), 1, made);
  }

  int operand(Reader& in, Scopes& scopes, const string& type) {
    if (in.at_number()) return constant(in.number(type));
    if (in.accept("!")) {
      const int negated = kernel.registers++;
      emit("not.pred", {negated, symbol(in, scopes).operand});
      return negated;
    }
    const int found = symbol(in, scopes).operand;
    return in.accept("+") ? constant(kernel.constants[~found][0] + in.number()) : found;
  }

  void read_address(Reader& in, Scopes& scopes, Instruction& made) {
    in.expect("[");
    const Symbol base = in.at_number() ? Symbol{constant(in.number())} : symbol(in, scopes);
    made.address = base.operand;
    made.space = base.space;
    if (in.accept("+")) made.offset = in.number();
    in.expect("]");
  }

  // One value, a vector such as {a, b}, or a pair of results such as a|p.
  void read_operand(Reader& in, Scopes& scopes, const string& type, Instruction& made) {
    const bool is_vector = in.accept("{");
    do {
      if (made.operands == (int)made.operand.size()) in.fail("too many operands");
      made.operand[made.operands++] = operand(in, scopes, type);
    } while (in.accept(is_vector ? "," : "|"));
    if (is_vector) in.expect("}");
  }

  void jump(Scopes& scopes, Instruction made, const std::vector<string>& labels) {
    for (size_t i = 0; i < labels.size(); i++) scopes.back().jumps.push_back({kernel.code.size(), i, labels[i]});
    made.targets.resize(labels.size());
    kernel.code.push_back(made);
  }

  void call(Reader& in, Scopes& scopes, Instruction made) {
    const auto list = [&] { return in.list([&] { return symbol(in, scopes); }); };
    const auto results = list();
    in.accept(",");
    const string name = in.take();
    in.accept(",");
    const auto arguments = list();
    in.skip_statement();
    if (made.guard != ONE) in.fail("a guarded call");
    if (!module.functions.contains(name) || depth > DEEPEST_CALL) {
      // Printing does nothing. Any other such call, as to __assertfail, is a fault if it is reached.
      decode(Opcode(name == "vprintf" ? "membar" : "trap"), 1, made);
      return kernel.code.push_back(made);
    }
    const Function& callee = module.functions[name];
    Scope passed;
    for (size_t i = 0; i < results.size(); i++) passed.symbols[callee.results[i].name] = results[i];
    for (size_t i = 0; i < arguments.size(); i++) passed.symbols[callee.parameters[i].name] = arguments[i];
    depth++;
    body(callee, passed);
    depth--;
  }

  void instruction(Reader& in, Scopes& scopes) {
    Instruction made;
    made.line = in.tokens[in.at].line;
    if (in.accept("@")) {
      made.guard_negated = in.accept("!");
      made.guard = symbol(in, scopes).operand;
    }
    const string text = in.take();
    const Opcode opcode(text);
    const string& name = opcode.name;
    if (name == "call") return call(in, scopes, made);
    if (name == "bra" || name == "ret") {
      made.flow = BRANCH;
      jump(scopes, made, {name == "bra" ? in.take() : "return"});
      return in.expect(";");
    }
    if (name == "brx") {
      made.flow = BRANCH_BY_TABLE;
      made.operand[0] = symbol(in, scopes).operand;
      in.expect(",");
      jump(scopes, made, scopes.back().tables.at(in.take()));
      return in.expect(";");
    }
    int results = 0;
    for (; !in.accept(";"); in.accept(",")) {
      if (in.peek() == "[") read_address(in, scopes, made);
      else read_operand(in, scopes, opcode.type, made);
      if (!results) results = made.operands;
    }
    if (!decode(opcode, results, made)) in.fail("unknown instruction " + text);
    kernel.code.push_back(made);
  }

  // Ends a scope. A jump to a label that it lacks is left to the scope around it.
  void close(Reader& in, Scopes& scopes) {
    const Scope scope = std::move(scopes.back());
    scopes.pop_back();
    for (const Jump& jump : scope.jumps) {
      if (auto found = scope.labels.find(jump.label); found != scope.labels.end())
        kernel.code[jump.instruction].targets[jump.target] = found->second;
      else if (scopes.empty()) in.fail("unknown label " + jump.label);
      else scopes.back().jumps.push_back(jump);
    }
  }

  void body(const Function& function, const Scope& passed) {
    Reader in{module.tokens, function.body};
    Scopes scopes{passed};
    do {
      const string& word = in.peek();
      if (in.accept("{")) {
        scopes.emplace_back();
      } else if (in.accept("}")) {
        close(in, scopes);
      } else if (word.starts_with(".reg")) {
        declare_registers(in, scopes.back());
      } else if (word == ".shared" || word == ".local" || word == ".param") {
        const Declaration variable = in.declaration();
        scopes.back().symbols[variable.name] =
            word == ".shared" ? shared(variable)
                              : Symbol{constant(place(kernel.local_bytes, variable.size, variable.alignment)), LOCAL};
        in.expect(";");
      } else if (word[0] == '.') {
        in.skip_statement();
      } else if (in.peek(1) == ":") {
        in.at += 2;
        scopes.back().labels[word] = kernel.code.size();
        if (in.accept(".branchtargets"))
          for (; !in.accept(";"); in.accept(",")) scopes.back().tables[word].push_back(in.take());
      } else {
        instruction(in, scopes);
      }
    } while (scopes.size() > 1);
    scopes[0].labels["return"] = kernel.code.size();
    close(in, scopes);
  }

 public:
  Translator(PtxModule& module, Kernel& kernel) : module(module), kernel(kernel) {
    constant(0);  // These two become ZERO and ONE.
    constant(1);
    dynamic_shared = new_constant(0);
    everywhere = {{"%laneid", {LANE}},         {"%warpid", {WARP}},         {"%lanemask_eq", {LANE_EQ}},
                  {"%lanemask_lt", {LANE_LT}}, {"%lanemask_le", {LANE_LE}}, {"%lanemask_gt", {LANE_GT}},
                  {"%lanemask_ge", {LANE_GE}}, {"WARP_SZ", {constant(32)}}, {"_", {SINK}}};
    for (auto [name, first] : {std::pair{"%tid.", TID}, {"%ntid.", NTID}, {"%ctaid.", CTAID}, {"%nctaid.", NCTAID}})
      for (int axis = 0; axis < 3; axis++) everywhere[string(name) + "xyz"[axis]] = {first + axis};
  }

  void translate(const Function& entry) {
    Scope passed;
    for (const Declaration& parameter : entry.parameters) {
      const u32 offset = place(kernel.parameter_bytes, parameter.size, parameter.alignment);
      kernel.parameters.push_back({offset, parameter.size});
      passed.symbols[parameter.name] = {constant(offset), PARAM};
    }
    body(entry, passed);
    emit("exit", {});
    place(kernel.local_bytes, 0, 16);
    kernel.constants[~dynamic_shared].fill(place(kernel.shared_bytes, 0, 16));
  }
};

}  // namespace

void translate(PtxModule& module, const Function& entry, Kernel& kernel) {
  Translator(module, kernel).translate(entry);
}
