// PTX text as tokens, and a place in them from which to read the small parts of its grammar.
#pragma once

#include "ptx/opcode.h"

struct Token {
  std::string text;
  int line;
};

// The last token is empty.
std::vector<Token> tokenize(const char* text);

// A variable or a parameter, as in `.shared .align 8 .b8 name[64]`.
struct Declaration {
  std::string name, type;
  u32 size = 1, alignment = 0;  // An array of unstated length has no size.
  Space space = GLOBAL;
  size_t initializer = 0;  // This is the number of its first token, if there is one.
  u64 address = 0;         // A global variable gets this when it is first used.
};

struct Reader {
  const std::vector<Token>& tokens;
  size_t at = 0;

  const std::string& peek(int ahead = 0) const { return tokens[std::min(at + ahead, tokens.size() - 1)].text; }
  bool at_number() const { return isdigit(peek()[0]) || peek() == "-"; }

  const std::string& take();
  bool accept(const char* text);  // Takes the next token only if it is this one.
  void expect(const char* text);
  void skip_statement();
  void skip_block();
  [[noreturn]] void fail(const std::string& why) const;

  // The bits of a literal, as an operand of an instruction of this type.
  u64 number(const std::string& type = "");
  Declaration declaration();

  // The items of a list in parentheses, or none if no list comes next.
  template <class F> auto list(F read_item) {
    std::vector<decltype(read_item())> items;
    if (accept("("))
      for (; !accept(")"); accept(",")) items.push_back(read_item());
    return items;
  }
};
