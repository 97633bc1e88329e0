/* Cuts IR text into tokens. Spacing of any kind, line ends included, only separates them. */
#ifndef WEIR_IR_TEXT_LEXER_H
#define WEIR_IR_TEXT_LEXER_H

#include "runtime/base/base.h"

enum { TEXT_VERSION = 1 };

/* The message of the checks that a `slice` implies, which are therefore never printed. */
#define TEXT_SLICE_CHECK "a slice reaches outside its operand"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_TEMPORARY, /* a word after % or $, which no quoted name can equal */
    TOKEN_STRING,    /* with its quotes and escapes */
    TOKEN_NUMBER,    /* without a sign */
    TOKEN_MARK,      /* ==, <= or any other one character */
    TOKEN_UNCLOSED,  /* a string that its line does not close */
} token_kind;

typedef struct token {
    token_kind kind;
    const char *text;
    size_t size;
    size_t line, column; /* from 1, in characters */
} token;

typedef struct lexer {
    const char *next, *end;
    size_t line, column;
} lexer;

lexer lexer_start(const char *text, size_t size);
token lexer_next(lexer *l);

/* Whether it is this word or mark. */
bool token_is(token t, const char *text);

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

#endif
