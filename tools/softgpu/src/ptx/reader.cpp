#include "ptx/reader.h"

using std::string;

namespace {

bool is_in_word(char c) { return isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.'; }

bool starts_with(const char* text, const char* prefix) { return !strncmp(text, prefix, strlen(prefix)); }

// A comment, or a directive for debuggers, which has no semicolon.
bool starts_ignored_line(const char* at) {
  return starts_with(at, "//") || starts_with(at, ".loc\t") || starts_with(at, ".loc ") || starts_with(at, ".file");
}

const char* end_of_token(const char* at) {
  if (*at == '"') return strchr(at + 1, '"') + 1;
  if (!is_in_word(*at)) return at + 1;
  while (is_in_word(*at) || starts_with(at, "::")) at += *at == ':' ? 2 : 1;
  return at;
}

}  // namespace

std::vector<Token> tokenize(const char* at) {
  std::vector<Token> tokens;
  for (int line = 1; *at;) {
    if (isspace(*at)) {
      line += *at++ == '\n';
    } else if (starts_ignored_line(at)) {
      at += strcspn(at, "\n");
    } else if (starts_with(at, "/*")) {
      at = strstr(at, "*/") + 2;
    } else {
      const char* end = end_of_token(at);
      tokens.push_back({string(at, end), line});
      at = end;
    }
  }
  tokens.push_back({"", 0});
  return tokens;
}

const string& Reader::take() {
  if (peek().empty()) fail("the text ends early");
  return tokens[at++].text;
}

bool Reader::accept(const char* text) {
  if (peek() != text) return false;
  at++;
  return true;
}

void Reader::expect(const char* text) {
  if (!accept(text)) fail("expected " + string(text) + " before " + peek());
}

void Reader::skip_statement() {
  while (!accept(";")) take();
}

void Reader::skip_block() {
  while (!accept("{")) take();
  for (int depth = 1; depth; take()) depth += (peek() == "{") - (peek() == "}");
}

void Reader::fail(const string& why) const {
  const int line = tokens[at ? at - 1 : 0].line;
  throw Failure{cudaErrorInvalidPtx, "cannot interpret line " + std::to_string(line) + " of the PTX: " + why};
}

u64 Reader::number(const string& type) {
  const bool minus = accept("-");
  const string& text = take();
  const char kind = tolower(text[1]);
  double real;
  if (kind == 'f' || kind == 'd') {  // 0f and 0d start the bits of a float and a double, in hexadecimal.
    const u64 bits = strtoull(text.c_str() + 2, nullptr, 16);
    if (type != (kind == 'f' ? "f64" : "f32")) return bits ^ (u64)minus << (kind == 'f' ? 31 : 63);
    real = kind == 'f' ? std::bit_cast<float>((u32)bits) : std::bit_cast<double>(bits);
  } else if (text.find('.') != string::npos) {
    real = atof(text.c_str());
  } else {
    const u64 size = strtoull(text.c_str(), nullptr, 0);
    return minus ? -size : size;
  }
  real = minus ? -real : real;
  return type == "f32" ? std::bit_cast<u32>((float)real) : std::bit_cast<u64>(real);
}

Declaration Reader::declaration() {
  Declaration found;
  while (peek()[0] == '.')
    for (const string& word : split_at_dots(take())) {
      if (word == "align") found.alignment = std::max<u32>(found.alignment, number());
      if (word == "ptr") {  // What follows describes the target, and not the pointer.
        while (peek()[0] == '.' || at_number()) take();
        break;
      }
      if (word == "shared") found.space = SHARED;
      if (word == "v2" || word == "v4") found.size *= word[1] - '0';
      if (type_size(word)) {
        found.type = word;
        found.size *= type_size(word);
      }
    }
  found.alignment = std::max({found.alignment, found.size, 1u});
  for (found.name = take(); accept("["); expect("]")) found.size *= peek() == "]" ? 0 : number();
  return found;
}
