// The dotted name of an instruction, such as add.rn.f64, and how it is given a meaning.
#pragma once

#include "ptx/kernel.h"

// The words between the dots. A qualifier such as ::cta is dropped.
std::vector<std::string> split_at_dots(const std::string& text);

// The bytes of a type such as f64; 0 if the word is no type.
u32 type_size(const std::string& word);

struct Opcode {
  std::vector<std::string> words, types;
  std::string name;
  std::string type;  // This is the last of the types, or empty.

  explicit Opcode(const std::string& text);

  bool has(const char* word) const { return std::find(words.begin() + 1, words.end(), word) != words.end(); }

  bool is_one_of(std::initializer_list<const char*> names) const {
    return std::ranges::find(names, name) != names.end();
  }

  // The value that goes with the first of these words that the opcode has.
  template <class T> T choose(std::initializer_list<std::pair<const char*, T>> choices, T otherwise = {}) const {
    for (const auto& [word, value] : choices)
      if (has(word)) return value;
    return otherwise;
  }
};

// Completes an instruction that has its operands. `results` of those are the first one as it was written, which may be
// a vector. Returns false if the instruction is unknown.
bool decode(const Opcode&, int results, Instruction&);
