/* shfl.sync, ldmatrix and mma.sync. The layouts are from the PTX manual's sections "Matrix
 * Fragments for mma.m16n8k8", "Matrix Fragments for mma.m16n8k16 with floating point type" and
 * "Warp-level matrix load instruction: ldmatrix". As there, a lane's `group` is its number divided
 * by 4, and its `member` the remainder. */
#include "tests/cuda/stand_in/warp.h"

#include <string.h>

enum { M = 16, N = 8, FIRST_A = 0, FIRST_B = 4, FIRST_C = 6 };

static void shuffle(lane_words *lanes, uint32_t present)
{
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        unsigned source = lanes[lane].in[1] % WARP_SIZE;
        lanes[lane].out[0] = present >> source & 1 ? lanes[source].in[0] : POISON * 0x01010101u;
    }
}

/* Lane 8m + r names row r of matrix m. A group receives a row of each matrix, or with .trans a
 * column, two elements to a member. */
static const char *load_matrices(lane_words *lanes, bool is_transposed, span shared)
{
    uint16_t matrices[4][8][8];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const char *row = (const char *)((uint64_t)lanes[lane].in[1] << 32 | lanes[lane].in[0]);
        if ((uintptr_t)row % 16 || !span_holds(shared, row, 16))
            return "a row for ldmatrix is not 16 aligned bytes of shared memory";
        memcpy(matrices[lane / 8][lane % 8], row, 16);
    }
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int m = 0; m < 4; m++) {
            int group = lane / 4, pair = lane % 4 * 2;
            uint32_t low = is_transposed ? matrices[m][pair][group] : matrices[m][group][pair];
            uint32_t high =
                is_transposed ? matrices[m][pair + 1][group] : matrices[m][group][pair + 1];
            lanes[lane].out[m] = high << 16 | low;
        }
    return NULL;
}

static float float_of(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The `i`th 16-bit element of some registers, counted from low to high. */
static float half_at(const unsigned *words, int i, bool is_bf16)
{
    uint32_t bits = words[i / 2] >> i % 2 * 16 & 0xffff;
    if (is_bf16)
        return float_of(bits << 16);
    uint32_t sign = bits >> 15 << 31, rest = (bits & 0x7fff) << 13;
    return (bits & 0x7c00) == 0x7c00 ? float_of(sign | rest | 0x7f800000)
                                     : float_of(sign | rest) * 0x1p112f;
}

static void gather_halves(const lane_words *lanes, bool is_bf16, float a[M][16], float b[16][N])
{
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        int group = lane / 4, member = lane % 4;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            int column = member * 2 + (i & 1) + (i < 4 ? 0 : 8);
            a[row][column] = half_at(lanes[lane].in + FIRST_A, i, is_bf16);
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            b[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] =
                half_at(lanes[lane].in + FIRST_B, i, is_bf16);
    }
}

/* A tf32 has no low 13 bits. */
static void gather_tf32(const lane_words *lanes, float a[M][16], float b[16][N])
{
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        int group = lane / 4, member = lane % 4;
        for (int i = 0; i < 4; i++)
            a[i % 2 ? group + 8 : group][i < 2 ? member : member + 4] =
                float_of(lanes[lane].in[FIRST_A + i] & ~0x1fffu);
        for (int i = 0; i < 2; i++)
            b[member + i * 4][group] = float_of(lanes[lane].in[FIRST_B + i] & ~0x1fffu);
    }
}

/* The manual leaves the order and rounding of the sums open. These are in f32, in order. */
static void multiply(lane_words *lanes, warp_operation operation)
{
    float a[M][16], b[16][N], products[M][N] = {0};
    int depth = operation == WARP_MMA_TF32 ? 8 : 16;
    if (operation == WARP_MMA_TF32)
        gather_tf32(lanes, a, b);
    else
        gather_halves(lanes, operation == WARP_MMA_BF16, a, b);
    for (int k = 0; k < depth; k++)
        for (int row = 0; row < M; row++)
            for (int column = 0; column < N; column++)
                products[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int i = 0; i < 4; i++) {
            int group = lane / 4, member = lane % 4;
            float sum = float_of(lanes[lane].in[FIRST_C + i]) +
                        products[i < 2 ? group : group + 8][member * 2 + (i & 1)];
            memcpy(&lanes[lane].out[i], &sum, sizeof sum);
        }
}

const char *warp_perform(warp_operation operation, lane_words *lanes, uint32_t present, span shared)
{
    if (operation == WARP_SHUFFLE)
        shuffle(lanes, present);
    else if (present != UINT32_MAX)
        return "ldmatrix and mma need all 32 lanes";
    else if (operation == WARP_LOAD || operation == WARP_LOAD_TRANSPOSED)
        return load_matrices(lanes, operation == WARP_LOAD_TRANSPOSED, shared);
    else
        multiply(lanes, operation);
    return NULL;
}
