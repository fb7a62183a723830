// A PTX interpreter. module.cpp reads the text, translate.cpp turns a function into a Kernel, the files in
// instructions/ give each instruction its meaning, and execute.cpp runs warps.
#pragma once

#include <array>
#include <cfenv>

#include "device/memory.h"

constexpr int LANES = 32;
constexpr u32 ALL_LANES = ~0u;
using Register = std::array<u64, LANES>;
using Extent = std::array<u32, 3>;

// An operand is a register's number, or ~n for the kernel's nth constant. These registers come first, and those
// with an x, a y and a z take three numbers. SINK takes results that nobody wants.
enum Special {
  TID = 0,
  NTID = 3,
  CTAID = 6,
  NCTAID = 9,
  LANE = 12,
  WARP,
  LANE_EQ,
  LANE_LT,
  LANE_LE,
  LANE_GT,
  LANE_GE,
  CARRY,
  SINK,
  SPECIALS
};
constexpr int ZERO = ~0, ONE = ~1;

// A generic address in one of the last three spaces has the space's number in its top byte.
enum Space { GENERIC, GLOBAL, SHARED, LOCAL, PARAM };
constexpr int SPACE_SHIFT = 56;
constexpr u64 window(Space space) { return space > GLOBAL ? (u64)space << SPACE_SHIFT : 0; }

enum Flow {
  NEXT,
  BRANCH,
  BRANCH_BY_TABLE,
  EXIT,
  BARRIER,     // The whole block meets here.
  COLLECTIVE,  // The lanes that the last operand names meet here.
};

struct Warp;
struct Instruction;
using Run = void (*)(Warp&, const Instruction&, u32 lanes);

struct Instruction {
  Run run = nullptr;
  Flow flow = NEXT;
  int line = 0;

  int guard = ONE;
  bool guard_negated = false;

  // These are in the order written, with vectors spread out and the address left out. The rest are ZERO.
  std::array<int, 10> operand;
  int operands = 0;

  int address = ZERO;
  Space space = GENERIC;
  i64 offset = 0;
  bool is_synchronized = false;  // A volatile or relaxed access cannot race with another, or with an atomic.

  int rounding = FE_TONEAREST;
  bool flush = false, saturate = false, float64 = false;

  int mode = 0;      // Each kind of instruction has its own enum for this.
  u64 constant = 0;  // Some kinds need one more number.
  std::vector<int> targets;

  Instruction() { operand.fill(ZERO); }
};

struct Kernel {
  struct Parameter {
    u32 offset, size;
  };
  std::string name;
  int device = 0, registers = SPECIALS;
  std::vector<Instruction> code;
  std::vector<Register> constants;
  std::vector<Parameter> parameters;
  u32 parameter_bytes = 0, shared_bytes = 0, local_bytes = 0, most_threads = 1024, most_dynamic_shared = 0;
};

struct Launch {
  const Kernel* kernel;
  Extent grid, block;
  u32 dynamic_shared;
  std::vector<u8> parameters;
};

struct Module {
  virtual const Kernel& kernel(const std::string& name) = 0;
  virtual Allocation variable(const std::string& name) = 0;
};

Module* load_module(const char* ptx, int device);
void execute(const Launch&);
