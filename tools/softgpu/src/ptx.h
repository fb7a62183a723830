// A PTX interpreter: parse.cpp reads the text, instructions.cpp gives it meaning, and execute.cpp runs warps.
#pragma once

#include <array>

#include "common.h"

constexpr int LANES = 32;
using Register = std::array<u64, LANES>;

// An operand is a register's number, or ~n for the kernel's nth constant. These registers come first.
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
constexpr u64 window(Space space) { return space > GLOBAL ? (u64)space << 56 : 0; }

enum Flow { NEXT, BRANCH, TABLE, EXIT, BARRIER, COLLECTIVE };
constexpr u32 PLAIN_ARITHMETIC = 0x1f80;  // MXCSR: round to nearest, keep subnormals

struct Warp;
struct Instruction;
using Run = void (*)(Warp&, const Instruction&, u32 lanes);

struct Instruction {
  Run run = nullptr;
  Flow flow = NEXT;
  int guard = ONE;
  bool guard_negated = false, flush = false, saturate = false, float64 = false;
  u32 arithmetic = PLAIN_ARITHMETIC;
  std::array<int, 10> operand;  // in the order written, with vectors spread out
  int operands = 0, mode = 0;
  int address = ZERO;
  Space space = GENERIC;
  i64 offset = 0;
  std::vector<int> targets;
  int line = 0;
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
  std::array<u32, 3> grid, block;
  u32 dynamic_shared;
  std::vector<u8> parameters;
};

struct Warp {
  struct Path {  // lanes that are at one place
    int next;
    u32 lanes;
    enum { READY, AT_BARRIER, AWAITING_LANES } state = READY;
  };
  const Launch* launch;
  Register *registers, *constants;
  u8 *shared, *local;
  u32 alive;
  std::vector<Path> paths;
  Allocation recent;

  u64* operator[](int operand) const { return (operand < 0 ? constants[~operand] : registers[operand]).data(); }
  void locate(const Instruction&, u32 lanes, u32 bytes, u8** places);
  void advance();
};

#define EACH_LANE(lane, lanes) \
  for (u32 rest_ = lanes, lane; rest_ && (lane = std::countr_zero(rest_), 1); rest_ &= rest_ - 1)

struct Module {
  virtual const Kernel& kernel(const std::string& name) = 0;
  virtual Allocation variable(const std::string& name) = 0;
};

Module* load_module(const char* ptx, int device);
bool decode(const std::vector<std::string>& opcode, int first_operand_width, Instruction&);  // false if it is unknown
u32 type_size(const std::string& type);                                                      // 0 if it is no type
void execute(const Launch&);
