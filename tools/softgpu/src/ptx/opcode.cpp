#include "ptx/opcode.h"

#include <map>

#include "ptx/instructions/instructions.h"

std::vector<std::string> split_at_dots(const std::string& text) {
  std::vector<std::string> words;
  for (size_t start = 0, stop; start < text.size(); start = stop + 1) {
    stop = std::min(text.find('.', start), text.size());
    const std::string word = text.substr(start, stop - start);
    if (!word.empty()) words.push_back(word.substr(0, word.find("::")));
  }
  return words;
}

u32 type_size(const std::string& word) {
  static const auto& sizes = *new std::map<std::string, u32>{
      {"pred", 1}, {"b8", 1},   {"u8", 1},  {"s8", 1},    {"b16", 2},   {"u16", 2}, {"s16", 2},
      {"f16", 2},  {"bf16", 2}, {"b32", 4}, {"u32", 4},   {"s32", 4},   {"f32", 4}, {"b64", 8},
      {"u64", 8},  {"s64", 8},  {"f64", 8}, {"f16x2", 4}, {"bf16x2", 4}};
  const auto found = sizes.find(word);
  return found == sizes.end() ? 0 : found->second;
}

Opcode::Opcode(const std::string& text) : words(split_at_dots(text)), name(words[0]) {
  std::ranges::copy_if(words, std::back_inserter(types), type_size);
  if (!types.empty()) type = types.back();
}

bool decode(const Opcode& op, int results, Instruction& made) {
  made.flush = op.has("ftz");
  made.saturate = op.has("sat");
  made.float64 = op.has("f64") && !op.is_one_of({"ld", "st", "mov", "selp"});
  made.rounding = op.choose<int>({{"rm", FE_DOWNWARD},
                                  {"rp", FE_UPWARD},
                                  {"rz", FE_TOWARDZERO},
                                  {"rmi", FE_DOWNWARD},
                                  {"rpi", FE_UPWARD},
                                  {"rzi", FE_TOWARDZERO}},
                                 FE_TONEAREST);
  made.run = decode_control(op, made);
  if (!made.run) made.run = decode_move(op, results, made);
  if (!made.run) made.run = decode_memory(op, results, made);
  if (made.run || results > 1) return made.run;
  if (op.name == "cvt") made.run = decode_conversion(op, made);
  else if (op.is_one_of({"setp", "set"})) made.run = decode_comparison(op, made);
  else if (op.type.find('f') != std::string::npos) made.run = decode_float(op, made);
  else made.run = decode_integer(op, made);
  return made.run;
}
