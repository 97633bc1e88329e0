/* Measures how far apart two names are. */
#include "frontend/near.h"

#include "runtime/base/quote.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum { LONGEST_DIFFERENCE = 63 };

/* Counts insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *x, int x_length, const char *y, int y_length)
{
    uint8_t cost[LONGEST_DIFFERENCE + 1][LONGEST_DIFFERENCE + 1] = {{0}};
    for (int i = 0; i <= x_length; i++) {
        for (int j = 0; j <= y_length; j++) {
            int64_t best = i + j;
            if (i && j) {
                bool differs = tolower((unsigned char)x[i - 1]) != tolower((unsigned char)y[j - 1]);
                best = min_i64(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = min_i64(best, cost[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1])
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[x_length][y_length];
}

/* Exporters' names are long, but differ in a short part. */
static int distance_between(const char *x, const char *y)
{
    for (; *x && *x == *y; x++)
        y++;
    size_t x_length = strlen(x), y_length = strlen(y);
    for (; x_length && y_length && x[x_length - 1] == y[y_length - 1]; x_length--)
        y_length--;
    return x_length > LONGEST_DIFFERENCE || y_length > LONGEST_DIFFERENCE
               ? INT_MAX
               : edit_distance(x, (int)x_length, y, (int)y_length);
}

const char *suggestion(arena *a, const char *word, const char *const *choices, size_t count)
{
    size_t length = strlen(word), letters = length - strspn(word, "-");
    const char *nearest = NULL;
    int least = (int)min_i64((int64_t)letters / 3, 3) + 1;
    for (size_t i = 0; i < count; i++) {
        int distance = distance_between(word, choices[i]);
        if (distance >= least && !nearest && letters >= 3 &&
            strncmp(word, choices[i], strnlen(choices[i], length)) == 0)
            nearest = choices[i];
        if (distance < least) {
            least = distance;
            nearest = choices[i];
        }
    }
    return nearest ? arena_printf(a, "; did you mean %s?", quote_name(a, nearest)) : "";
}
